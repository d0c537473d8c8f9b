/* signal_queue.c - pending signals, and the choice of a thread for those sent to the process. */
#include <sys/resource.h>

#include "base/memory.h"
#include "sched/carrier.h"
#include "sched/kernel/ids.h"
#include "sched/wait.h"
#include "syscall/signal/signals.h"

enum { SLOT_EMPTY, SLOT_BUSY, SLOT_FULL };

struct queued_signal {
	struct link link;
	struct signal_info info;
	struct signal_info *_Atomic *shown_at; /* in its timer */
	bool is_put_back;		       /* these come first */
};

static PER_ACTIVATION struct {
	/* A superset, but for a moment, of what the process has pending. A router sets a bit and
	 * then reads masks; a thread writes its mask and then reads this; so one sees the other. */
	_Atomic sigbits maybe_pending;
	/* A search of all threads found none that accepts these. Since then only the one in
	 * `sole_taker` can have begun to, so there is no need to search again. */
	_Atomic sigbits unwanted;
	struct thread *_Atomic sole_taker[LAST_SIGNAL + 1];
	_Atomic unsigned holders[LAST_SIGNAL + 1]; /* threads that have the signal pending */
	struct thread *_Atomic last_chosen;
	struct {
		_Atomic uint8_t state;
		struct signal_info info;
	} slots[LAST_SIGNAL + 1];
	_Atomic sigbits from_cpu_timers;
	struct thread *_Atomic last_sampled;
	_Atomic sigbits in_slots, new_in_slots;
	_Atomic size_t queued CACHE_ALIGNED;
} process CACHE_ALIGNED;

static bool queue_is_full(void)
{
	struct rlimit limit = { 0, 0 };

	sys(SYS_getrlimit, RLIMIT_SIGPENDING, &limit);
	return LOAD(&process.queued, relaxed) >= limit.rlim_cur;
}

static void mark_pending_locked(struct thread *t, int signal, bool pending)
{
	ASSERT_LOCKED(&t->lock);
	if (!(LOAD(&t->signals.pending, relaxed) & SIGBIT(signal)) == !pending)
		return;
	FETCH(add, &process.holders[signal], pending ? 1 : -1, seq_cst);
	FETCH(xor, &t->signals.pending, SIGBIT(signal), seq_cst);
}

static struct queued_signal *enqueue_locked(struct thread *t, const struct signal_info *info)
{
	ASSERT_LOCKED(&t->lock);
	struct queued_signal *entry = memory_alloc(sizeof(*entry));

	if (entry) {
		entry->info = *info;
		list_append(&t->signals.queue, &entry->link);
		FETCH(add, &process.queued, 1, relaxed);
	}
	return entry;
}

long signal_post_locked(struct thread *t, const struct signal_info *info)
{
	ASSERT_LOCKED(&t->lock);
	sigbits bit = SIGBIT(info->signal);
	bool real_time = info->signal >= FIRST_REAL_TIME_SIGNAL;
	bool from_timer = info->code == SI_TIMER; /* each timer has room of its own */
	bool wanted = (signal_mask(t) | LOAD(&t->signals.awaited, relaxed)) & bit ||
		      signal_disposition(info->signal) != DISPOSITION_IGNORE;

	if (!wanted || (LOAD(&t->signals.pending, relaxed) & bit && !real_time && !from_timer))
		return 0;
	if (real_time && !from_timer && queue_is_full())
		return -EAGAIN;
	if (!enqueue_locked(t, info) && real_time)
		return -EAGAIN;
	mark_pending_locked(t, info->signal, true);
	signalfd_note_edge(bit);
	return 0;
}

void signal_put_back(struct thread *self, const struct signal_info *info)
{
	lock(&self->lock);
	struct queued_signal *entry = enqueue_locked(self, info);

	if (entry) {
		entry->is_put_back = true;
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
	FETCH(sub, &process.queued, 1, relaxed);
	LIST_FOR_EACH(other, &t->signals.queue, struct queued_signal, link)
		if (other->info.signal == signal)
			return;
	mark_pending_locked(t, signal, false);
}

static bool accepts(struct thread *t, sigbits bit)
{
	return (~LOAD(&t->signals.mask, seq_cst) | LOAD(&t->signals.awaited, seq_cst)) & bit;
}

void signal_announce(struct thread *t, int signal)
{
	if (accepts(t, SIGBIT(signal) & LOAD(&t->signals.pending, relaxed)))
		thread_alert(t, ATTENTION_SIGNAL);
	else
		signalfd_announce(t, SIGBIT(signal));
}

static struct signal_info dequeue_locked(struct thread *t, int signal)
{
	ASSERT_LOCKED(&t->lock);
	LIST_FOR_EACH(entry, &t->signals.queue, struct queued_signal, link) {
		struct signal_info info = entry->info;

		if (info.signal == signal) {
			signal_remove_locked(t, &entry->info);
			return info;
		}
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
			info = dequeue_locked(t, lowest_signal(left));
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

bool signal_take_own(struct thread *self, sigbits set, struct signal_info *info)
{
	queue_caught(self);
	if (!(LOAD(&self->signals.pending, seq_cst) & set))
		return false;
	lock(&self->lock);
	set &= LOAD(&self->signals.pending, relaxed);
	if (set & FAULT_SIGNALS)
		set &= FAULT_SIGNALS;
	if (set)
		*info = dequeue_locked(self, lowest_signal(set));
	unlock(&self->lock);
	if (set && info->code == SI_TIMER)
		timer_note_delivery(info, false);
	return set;
}

bool signal_keep_for_process(const struct signal_info *info)
{
	uint8_t empty = SLOT_EMPTY;

	if (!CAS(&process.slots[info->signal].state, &empty, SLOT_BUSY))
		return false;
	process.slots[info->signal].info = *info;
	FETCH(or, &process.in_slots, SIGBIT(info->signal), seq_cst);
	STORE(&process.slots[info->signal].state, SLOT_FULL, seq_cst);
	signalfd_note_edge(SIGBIT(info->signal));
	FETCH(or, &process.new_in_slots, SIGBIT(info->signal), seq_cst);
	return true;
}

bool signal_take_from_slot(int signal, struct signal_info *info)
{
	uint8_t full = SLOT_FULL;

	if (!CAS(&process.slots[signal].state, &full, SLOT_BUSY))
		return false;
	*info = process.slots[signal].info;
	FETCH(and, &process.in_slots, ~SIGBIT(signal), seq_cst);
	STORE(&process.slots[signal].state, SLOT_EMPTY, release);
	return true;
}

bool signal_take_from_kernel(int signal, struct signal_info *info)
{
	const struct timespec now = { 0, 0 };
	sigbits set = SIGBIT(signal);
	siginfo_t full;

	if (sys(SYS_rt_sigtimedwait, &set, &full, &now, sizeof(set)) <= 0)
		return false;
	*info = signal_info_from(&full);
	return true;
}

bool signal_take(struct thread *self, sigbits set, struct signal_info *info)
{
	if (signal_take_own(self, set, info))
		return true;
	for (set &= LOAD(&process.maybe_pending, seq_cst); set; set &= set - 1) {
		int signal = lowest_signal(set);

		if (SIGBIT(signal) & ~LOAD(&self->signals.awaited, relaxed) & signals_ignored())
			signal_drop_if_ignored(self, signal); /* that is no delivery, for a timer */
		FETCH(and, &process.maybe_pending, ~SIGBIT(signal), seq_cst);
		if (signal_take_from_slot(signal, info) ||
		    (!(SIGBIT(signal) & OPEN_SIGNALS) && signal_take_from_kernel(signal, info))) {
			if (info->code == SI_TIMER)
				timer_note_delivery(info, true);
			signals_route(); /* there may be more of it */
			return true;
		}
	}
	return false;
}

sigbits signals_of_process(void)
{
	sigbits pending = 0;

	sys(SYS_rt_sigpending, &pending, sizeof(pending));
	pending = (pending & ~OPEN_SIGNALS) | LOAD(&process.in_slots, seq_cst);
	if (pending)
		FETCH(or, &process.maybe_pending, pending, seq_cst);
	return pending;
}

static bool accepts_signal(struct thread *t, void *bit)
{
	return t && LOAD(&t->id, seq_cst) && accepts(t, *(sigbits *)bit);
}

void signals_note_accepted(struct thread *t, sigbits set)
{
	for (set &= LOAD(&process.unwanted, seq_cst); set; set &= set - 1) {
		int signal = lowest_signal(set);
		struct thread *other = NULL;

		if (!CAS(&process.sole_taker[signal], &other, t) && other != t)
			FETCH(and, &process.unwanted, ~SIGBIT(signal), seq_cst);
	}
}

/* The signal is marked before the search, so a thread that the search passes too early sees it. */
static struct thread *search_for_taker(int signal)
{
	static PER_ACTIVATION LOCK(signal_search) searching;
	sigbits bit = SIGBIT(signal);
	struct thread *t;

	lock(&searching);
	if (LOAD(&process.unwanted, seq_cst) & bit) {
		t = LOAD(&process.sole_taker[signal], seq_cst);
		t = accepts_signal(t, &bit) ? t : NULL;
	} else {
		STORE(&process.sole_taker[signal], NULL, seq_cst);
		FETCH(or, &process.unwanted, bit, seq_cst);
		t = LOAD(&process.last_chosen, relaxed);
		t = (t ? thread_search_from(t->number, accepts_signal, &bit) : NULL) ?:
			    thread_search(accepts_signal, &bit);
		if (t)
			FETCH(and, &process.unwanted, ~bit, seq_cst);
	}
	unlock(&searching);
	return t;
}

void signal_note_cpu_timer(int signal)
{
	if (!(LOAD(&process.from_cpu_timers, relaxed) & SIGBIT(signal)))
		FETCH(or, &process.from_cpu_timers, SIGBIT(signal), relaxed);
}

void signal_note_sampled(struct thread *t)
{
	STORE(&process.last_sampled, t, relaxed);
}

/* A CPU timer's signal is for the thread that uses the CPU. If the time was the runtime's own, the
 * best guess is the thread that did so last. */
static struct thread *choose_running(sigbits bit)
{
	struct thread *last = LOAD(&process.last_sampled, relaxed), *in_call = NULL;
	struct kthread *first = kthread_first(), *start = first;

	/* Starting behind the last one's carrier shares the samples out. */
	for (struct kthread *k = first; k; k = k->next)
		if (last && LOAD(&k->current, relaxed) == last && k->next)
			start = k->next;
	for (struct kthread *k = start; k;) {
		struct thread *t = k->role == KTHREAD_POOL ? NULL : LOAD(&k->current, relaxed);

		if (accepts_signal(t, &bit) && LOAD(&k->phase, relaxed) != PHASE_IN_KERNEL) {
			signal_note_sampled(t);
			return t;
		}
		in_call = accepts_signal(t, &bit) ? t : in_call;
		if (!(k = k->next)) { /* once only: `start` may have left the roster */
			k = first;
			first = NULL;
		}
		if (k == start)
			break;
	}
	return accepts_signal(last, &bit) ? last : in_call;
}

/* Like the kernel, this prefers the thread that the signal is about, and then the main thread. */
static struct thread *choose(int signal)
{
	sigbits bit = SIGBIT(signal);
	struct thread *t =
		bit & LOAD(&process.from_cpu_timers, relaxed) ? choose_running(bit) : NULL;

	if (!t && signal == SIGCHLD && bit & signals_handled())
		t = signal_find_parent();
	if (accepts_signal(t, &bit))
		return t;
	t = LOAD(&process.last_chosen, relaxed);
	if (accepts_signal(main_thread, &bit))
		return main_thread;
	if (!accepts_signal(t, &bit))
		t = search_for_taker(signal);
	if (t)
		STORE(&process.last_chosen, t, relaxed);
	return t;
}

/* What a promoted thread sees pending may be its own, and not the process's. */
static bool may_be_held_for_caller(sigbits bit)
{
	struct thread *self = thread_self();

	return kthread_has_own_signals(kthread_self()) &&
	       (!self || bit & (signal_mask(self) | LOAD(&self->signals.awaited, relaxed)));
}

static void route(int signal)
{
	struct thread *t = choose(signal);
	sigbits bit = SIGBIT(signal);

	if (!t)
		return;
	/* An alert could cut the thread's call short, which an ignored signal must not do. */
	if (signal_disposition(signal) == DISPOSITION_IGNORE &&
	    !(bit & LOAD(&t->signals.awaited, seq_cst))) {
		if (bit & OPEN_SIGNALS || !kthread_has_own_signals(kthread_self()))
			signal_drop_if_ignored(t, signal);
		if (signal_disposition(signal) == DISPOSITION_IGNORE)
			return;
	}
	/* The kernel can carry out a default action, even if the thread is stuck in a call. */
	if (!may_be_held_for_caller(bit) &&
	    !(bit & (signals_handled() | OPEN_SIGNALS | LOAD(&t->signals.awaited, seq_cst) |
		     LOAD(&t->signals.mask, seq_cst) | LOAD(&process.in_slots, relaxed)))) {
		fatal_signal_let_in(signal);
		return;
	}
	thread_alert(t, ATTENTION_PROCESS_SIGNAL);
}

OUT_OF_LINE bool signals_route(void)
{
	signal_actions_adopt();
	timers_forward();
	signal_relay_forward();
	sigbits fresh = LOAD(&process.new_in_slots, seq_cst) ?
				EXCHANGE(&process.new_in_slots, 0, seq_cst) :
				0;
	sigbits pending = signals_of_process();

	for (sigbits left = pending; left; left &= left - 1)
		route(lowest_signal(left));
	signalfd_announce_to_all(fresh);
	return pending;
}

void signals_reroute(void)
{
	if (LOAD(&process.maybe_pending, seq_cst))
		signals_route();
}

sigbits signals_pending(struct thread *self)
{
	queue_caught(self);
	return LOAD(&self->signals.pending, relaxed) | signals_of_process();
}

sigbits signals_held(struct thread *self)
{
	queue_caught(self);
	return LOAD(&self->signals.pending, seq_cst) | LOAD(&process.in_slots, seq_cst);
}

sigbits signals_in_slots(void)
{
	return LOAD(&process.in_slots, seq_cst);
}

void signals_visit_held(struct thread *self, sigbits set,
			void (*visit)(const struct signal_info *, void *), void *data)
{
	lock(&self->lock);
	LIST_FOR_EACH(entry, &self->signals.queue, struct queued_signal, link)
		if (SIGBIT(entry->info.signal) & set)
			visit(&entry->info, data);
	unlock(&self->lock);
	for (; set; set &= set - 1) {
		struct signal_info info = process.slots[lowest_signal(set)].info;

		if (LOAD(&process.slots[lowest_signal(set)].state, seq_cst) == SLOT_FULL &&
		    info.signal)
			visit(&info, data);
	}
}

/* Ends the search when no thread is left that has the signal. */
static bool discard_in(struct thread *t, void *which)
{
	int signal = *(int *)which;

	discard_own(t, SIGBIT(signal));
	return !LOAD(&process.holders[signal], seq_cst);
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

void signal_set_mask(struct thread *self, sigbits mask)
{
	sigbits old = signal_mask(self), opened = old & ~mask;

	STORE(&self->signals.mask, mask & ~UNBLOCKABLE_SIGNALS, seq_cst);
	signals_await_drop(mask);
	/* What a brief mask blocked is still exposed. */
	if (LOAD(&self->signals.is_witness, seq_cst))
		fatal_signals_refused(self, old & SIGBIT(SIGNAL_CANCEL) ? mask : mask & ~old);
	fatal_signals_accepted(opened);
	signals_note_accepted(self, opened);
	/* The keeper may not have heard yet of a signal that the program knows was sent. */
	if (opened & signals_handled() & ~LIBC_SIGNALS)
		signals_of_process();
	if (opened &
	    (LOAD(&self->signals.pending, seq_cst) | LOAD(&process.maybe_pending, seq_cst)))
		thread_flag(self, ATTENTION_SIGNAL);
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
