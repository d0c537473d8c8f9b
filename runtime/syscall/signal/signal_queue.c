/* signal_queue.c - the signals that are pending for a thread. */
#include <sys/resource.h>

#include "base/memory.h"
#include "sched/kernel/keeper.h"
#include "sched/wait.h"
#include "syscall/signal/signals.h"

struct queued_signal {
	struct link link;
	struct signal_info info;
	struct signal_info *_Atomic *shown_at; /* in its timer */
	bool is_put_back;		       /* these come first */
	bool is_relayed;
};

static PER_ACTIVATION struct {
	_Atomic unsigned holders[LAST_SIGNAL + 1]; /* threads that have the signal pending */
	_Atomic bool relay_waits;		   /* until a thread has run out of some signal */
	_Atomic size_t queued CACHE_ALIGNED;
} threads CACHE_ALIGNED;

static bool queue_is_full(void)
{
	struct rlimit limit = { 0, 0 };

	sys(SYS_getrlimit, RLIMIT_SIGPENDING, &limit);
	return LOAD(&threads.queued, relaxed) >= limit.rlim_cur;
}

sigbits signals_in_excess(struct thread *t)
{
	enum { ALWAYS_ROOM_FOR = 256 }; /* the kernel lets some in past any limit */

	if (!t || LOAD(&threads.queued, relaxed) < ALWAYS_ROOM_FOR || !queue_is_full())
		return 0;
	STORE(&threads.relay_waits, true, seq_cst);
	return LOAD(&t->signals.pending, seq_cst) & REAL_TIME_SIGNALS;
}

static void mark_pending_locked(struct thread *t, int signal, bool pending)
{
	ASSERT_LOCKED(&t->lock);
	if (!(LOAD(&t->signals.pending, relaxed) & SIGBIT(signal)) == !pending)
		return;
	FETCH(add, &threads.holders[signal], pending ? 1 : -1, seq_cst);
	FETCH(xor, &t->signals.pending, SIGBIT(signal), seq_cst);
	if (!pending && LOAD(&threads.relay_waits, seq_cst) &&
	    EXCHANGE(&threads.relay_waits, false, seq_cst))
		keeper_nudge();
}

static struct queued_signal *enqueue_locked(struct thread *t, const struct signal_info *info)
{
	ASSERT_LOCKED(&t->lock);
	struct queued_signal *entry = memory_alloc(sizeof(*entry));

	if (entry) {
		entry->info = *info;
		list_append(&t->signals.queue, &entry->link);
		FETCH(add, &threads.queued, 1, relaxed);
	}
	return entry;
}

static long post_locked(struct thread *t, const struct signal_info *info, bool is_relayed)
{
	ASSERT_LOCKED(&t->lock);
	sigbits bit = SIGBIT(info->signal);
	bool real_time = info->signal >= FIRST_REAL_TIME_SIGNAL;
	bool from_timer = info->code == SI_TIMER; /* each timer has room of its own */
	bool wanted =
		signal_mask(t) & bit || signal_disposition(info->signal) != DISPOSITION_IGNORE;

	if (!wanted || (LOAD(&t->signals.pending, relaxed) & bit && !real_time && !from_timer))
		return 0;
	if (real_time && !from_timer && !is_relayed && queue_is_full())
		return -EAGAIN;
	struct queued_signal *entry = enqueue_locked(t, info);

	if (entry)
		entry->is_relayed = is_relayed;
	else if (real_time)
		return -EAGAIN;
	mark_pending_locked(t, info->signal, true);
	signalfd_note_edge(bit);
	return 0;
}

long signal_post_locked(struct thread *t, const struct signal_info *info)
{
	ASSERT_LOCKED(&t->lock);
	return post_locked(t, info, false);
}

long signal_post_relayed_locked(struct thread *t, const struct signal_info *info)
{
	ASSERT_LOCKED(&t->lock);
	return post_locked(t, info, true);
}

void signal_put_back(struct thread *self, const struct signal_info *info, bool is_relayed)
{
	lock(&self->lock);
	struct queued_signal *entry = enqueue_locked(self, info);

	if (entry) {
		entry->is_put_back = true;
		entry->is_relayed = is_relayed;
		list_move_before(&self->signals.queue, &entry->link, self->signals.queue.first);
	}
	mark_pending_locked(self, info->signal, true);
	unlock(&self->lock);
}

static struct queued_signal *last_queued(struct thread *t)
{
	struct link *first = t->signals.queue.first;

	return LIST_ENTRY(first ? first->previous : NULL, struct queued_signal, link);
}

bool signal_post_for_timer_locked(struct thread *t, const struct signal_info *info,
				  struct signal_info *_Atomic *queued)
{
	ASSERT_LOCKED(&t->lock);
	struct queued_signal *before = last_queued(t);

	signal_post_locked(t, info);
	struct queued_signal *entry = last_queued(t);

	if (entry != before) {
		entry->shown_at = queued;
		STORE(queued, &entry->info, relaxed);
	}
	return entry != before;
}

struct signal_info *signal_of_timer_locked(struct thread *t, int timer,
					   struct signal_info *_Atomic *queued)
{
	ASSERT_LOCKED(&t->lock);
	LIST_FOR_EACH(entry, &t->signals.queue, struct queued_signal, link) {
		if (!entry->is_put_back)
			break;
		if (entry->info.code == SI_TIMER &&
		    signal_info_expand(&entry->info).si_timerid == timer)
			return &entry->info;
	}
	return LOAD(queued, relaxed);
}

void signal_remove_locked(struct thread *t, struct signal_info *queued)
{
	ASSERT_LOCKED(&t->lock);
	struct queued_signal *entry = CONTAINER_OF(queued, struct queued_signal, info);
	int signal = queued->signal;

	if (entry->shown_at) /* unless the record is another timer's by now */
		CAS(entry->shown_at, &queued, NULL);
	list_remove(&t->signals.queue, &entry->link);
	memory_free(entry, sizeof(*entry));
	FETCH(sub, &threads.queued, 1, relaxed);
	LIST_FOR_EACH(other, &t->signals.queue, struct queued_signal, link)
		if (other->info.signal == signal)
			return;
	mark_pending_locked(t, signal, false);
}

void signal_announce(struct thread *t, int signal)
{
	if (thread_accepts(t, SIGBIT(signal) & LOAD(&t->signals.pending, relaxed)))
		thread_alert(t, ATTENTION_SIGNAL);
	else
		signalfd_announce(t, SIGBIT(signal));
}

/* The leader cannot tell whose a real-time signal is, so it gives one back to the process's slot.
 * Any thread may take it there, but the main thread does so before those that were relayed since.
 */
static bool take_predecessor(struct thread *t, const struct queued_signal *entry,
			     struct signal_info *info)
{
	return entry->is_relayed && t == main_thread && entry->info.signal > SIGNAL_SET_IDS &&
	       signal_take_from_slot(entry->info.signal, info);
}

/* `source` is NULL for a signal that is to be thrown away. */
static struct signal_info dequeue_locked(struct thread *t, int signal, enum signal_source *source)
{
	ASSERT_LOCKED(&t->lock);
	LIST_FOR_EACH(entry, &t->signals.queue, struct queued_signal, link) {
		struct signal_info info = entry->info;

		if (info.signal != signal)
			continue;
		if (source && take_predecessor(t, entry, &info)) {
			*source = FROM_PROCESS;
			return info;
		}
		if (source && entry->is_relayed)
			*source = FROM_RELAY;
		signal_remove_locked(t, &entry->info);
		return info;
	}
	mark_pending_locked(t, signal, false); /* there was no memory for its details */
	return (struct signal_info){ .signal = signal };
}

static void discard_own(struct thread *t, sigbits set)
{
	for (sigbits left; LOAD(&t->signals.pending, relaxed) & set;) {
		struct signal_info info = { 0 };

		lock(&t->lock);
		if ((left = LOAD(&t->signals.pending, relaxed) & set))
			info = dequeue_locked(t, lowest_signal(left), NULL);
		unlock(&t->lock);
		if (info.code == SI_TIMER)
			timer_note_ignored(&info);
	}
}

static void queue_caught(struct thread *self)
{
	signal_relay_forward();
	if (!LOAD(&self->signals.caught, relaxed))
		return;
	for (sigbits caught = EXCHANGE(&self->signals.caught, 0, acquire); caught;
	     caught &= caught - 1) {
		int signal = lowest_signal(caught);
		struct signal_info info = signal_info_own(
			signal, signal == SIGPIPE || signal == SIGXFSZ ? SI_USER : SI_KERNEL);

		lock(&self->lock);
		signal_post_locked(self, &info);
		unlock(&self->lock);
	}
}

enum signal_source signal_take_own(struct thread *self, sigbits set, struct signal_info *info)
{
	enum signal_source source = FROM_THREAD;

	queue_caught(self);
	if (!(LOAD(&self->signals.pending, seq_cst) & set))
		return FROM_NOWHERE;
	lock(&self->lock);
	set &= LOAD(&self->signals.pending, relaxed);
	if (set & FAULT_SIGNALS)
		set &= FAULT_SIGNALS;
	if (set)
		*info = dequeue_locked(self, lowest_signal(set), &source);
	unlock(&self->lock);
	if (set && info->code == SI_TIMER)
		timer_note_delivery(info, false);
	return set ? source : FROM_NOWHERE;
}

sigbits signals_pending(struct thread *self)
{
	queue_caught(self);
	return LOAD(&self->signals.pending, relaxed) | signals_of_process();
}

sigbits signals_held(struct thread *self)
{
	queue_caught(self);
	return LOAD(&self->signals.pending, seq_cst) | signals_in_slots();
}

void signals_visit_held(struct thread *self, sigbits set,
			void (*visit)(const struct signal_info *, void *), void *data)
{
	lock(&self->lock);
	LIST_FOR_EACH(entry, &self->signals.queue, struct queued_signal, link)
		if (SIGBIT(entry->info.signal) & set)
			visit(&entry->info, data);
	unlock(&self->lock);
	signals_visit_slots(set, visit, data);
}

/* Ends the search when no thread is left that has the signal. */
static bool discard_in(struct thread *t, void *which)
{
	int signal = *(int *)which;

	discard_own(t, SIGBIT(signal));
	return !LOAD(&threads.holders[signal], seq_cst);
}

void signals_discard(int signal)
{
	struct signal_info dropped;

	signal_take_from_slot(signal, &dropped);
	thread_search(discard_in, &signal);
	timers_note_discard(signal);
}

void signals_cancel_opposites(int signal)
{
	sigbits opposites = signal == SIGCONT ? STOP_SIGNALS & ~SIGBIT(SIGSTOP) : 0;
	struct signal_info dropped;

	if (SIGBIT(signal) & STOP_SIGNALS)
		opposites = SIGBIT(SIGCONT);
	for (; opposites; opposites &= opposites - 1) {
		signals_discard(lowest_signal(opposites));
		signal_take_from_kernel(lowest_signal(opposites), &dropped);
	}
}

void signals_thread_exits(struct thread *self)
{
	cpu_timers_thread_exits(self);
	/* It has no id any more, so nothing new is posted. */
	discard_own(self, ALL_SIGNALS);
	/* A router may have chosen it without having flagged it yet. */
	if (EXCHANGE(&self->signals.mask, ALL_SIGNALS, seq_cst) != ALL_SIGNALS)
		signals_reroute();
	if (LOAD(&self->signals.is_witness, seq_cst))
		fatal_signals_refused(self, ALL_SIGNALS);
}
