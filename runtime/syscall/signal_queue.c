/* signal_queue.c - pending signals, and the choice of a thread for those sent to the process. */
#include <sys/resource.h>

#include "base/memory.h"
#include "sched/ids.h"
#include "sched/wait.h"
#include "syscall/signals.h"

enum { FIRST_REAL_TIME_SIGNAL = 32 };
enum { SLOT_EMPTY, SLOT_BUSY, SLOT_FULL };

struct queued_signal {
	struct link link;
	struct signal_info info;
};

static PER_ACTIVATION struct {
	/* A superset, but for a moment, of what the process has pending. A router sets a bit and
	 * then reads masks; a thread writes its mask and then reads this; so one sees the other. */
	_Atomic sigbits maybe_pending;
	_Atomic sigbits ever_posted;
	struct thread *_Atomic last_chosen;
	struct {
		_Atomic uint8_t state;
		struct signal_info info;
	} slots[LAST_SIGNAL + 1];
	_Atomic sigbits in_slots;
	_Atomic size_t queued CACHE_ALIGNED;
} process CACHE_ALIGNED;

static bool queue_is_full(void)
{
	struct rlimit limit = { 0, 0 };

	sys(SYS_getrlimit, RLIMIT_SIGPENDING, &limit);
	return LOAD(&process.queued, relaxed) >= limit.rlim_cur;
}

long signal_post_locked(struct thread *t, const struct signal_info *info)
{
	sigbits bit = SIGBIT(info->signal), pending = LOAD(&t->signals.pending, relaxed);
	bool real_time = info->signal >= FIRST_REAL_TIME_SIGNAL;
	bool wanted = (signal_mask(t) | LOAD(&t->signals.awaited, relaxed)) & bit ||
		      signal_disposition(info->signal) != DISPOSITION_IGNORE;

	if (!wanted || (pending & bit && !real_time))
		return 0;
	struct queued_signal *entry =
		real_time && queue_is_full() ? NULL : memory_alloc(sizeof(*entry));

	if (entry) {
		entry->info = *info;
		list_append(&t->signals.queue, &entry->link);
		FETCH(add, &process.queued, 1, relaxed);
	} else if (real_time) {
		return -EAGAIN;
	}
	if (!(LOAD(&process.ever_posted, relaxed) & bit))
		FETCH(or, &process.ever_posted, bit, seq_cst);
	STORE(&t->signals.pending, pending | bit, seq_cst);
	return 0;
}

static bool accepts(struct thread *t, sigbits bit)
{
	return (~LOAD(&t->signals.mask, seq_cst) | LOAD(&t->signals.awaited, seq_cst)) & bit;
}

void signal_announce(struct thread *t, int signal)
{
	if (accepts(t, SIGBIT(signal) & LOAD(&t->signals.pending, relaxed)))
		thread_alert(t, ATTENTION_SIGNAL);
}

/* Removes the first entry for the signal, or all of them if `info` is NULL. */
static void dequeue_locked(struct thread *t, int signal, struct signal_info *info)
{
	bool taken = false;

	if (info)
		*info = (struct signal_info){ .signal = signal };
	LIST_FOR_EACH(entry, &t->signals.queue, struct queued_signal, link) {
		if (entry->info.signal != signal)
			continue;
		if (taken)
			return;
		if (info)
			*info = entry->info;
		taken = info;
		list_remove(&t->signals.queue, &entry->link);
		memory_free(entry, sizeof(*entry));
		FETCH(sub, &process.queued, 1, relaxed);
	}
	FETCH(and, &t->signals.pending, ~SIGBIT(signal), relaxed);
}

static void queue_caught(struct thread *self)
{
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

static bool take_own(struct thread *self, sigbits set, struct signal_info *info)
{
	queue_caught(self);
	if (!(LOAD(&self->signals.pending, seq_cst) & set))
		return false;
	lock(&self->lock);
	set &= LOAD(&self->signals.pending, relaxed);
	if (set)
		dequeue_locked(self, lowest_signal(set & FAULT_SIGNALS ? set & FAULT_SIGNALS : set),
			       info);
	unlock(&self->lock);
	return set;
}

void signal_keep_for_process(const struct signal_info *info)
{
	uint8_t empty = SLOT_EMPTY;

	if (!CAS(&process.slots[info->signal].state, &empty, SLOT_BUSY))
		return;
	process.slots[info->signal].info = *info;
	FETCH(or, &process.in_slots, SIGBIT(info->signal), seq_cst);
	STORE(&process.slots[info->signal].state, SLOT_FULL, seq_cst);
}

static bool take_from_slot(int signal, struct signal_info *info)
{
	uint8_t full = SLOT_FULL;

	if (!CAS(&process.slots[signal].state, &full, SLOT_BUSY))
		return false;
	*info = process.slots[signal].info;
	FETCH(and, &process.in_slots, ~SIGBIT(signal), seq_cst);
	STORE(&process.slots[signal].state, SLOT_EMPTY, release);
	return true;
}

static bool take_from_kernel(int signal, struct signal_info *info)
{
	const struct timespec now = { 0, 0 };
	sigbits set = SIGBIT(signal) & ~OPEN_SIGNALS;
	siginfo_t full;

	if (!set || sys(SYS_rt_sigtimedwait, &set, &full, &now, sizeof(set)) <= 0)
		return false;
	*info = signal_info_from(&full);
	return true;
}

bool signal_take(struct thread *self, sigbits set, struct signal_info *info)
{
	if (take_own(self, set, info))
		return true;
	for (set &= LOAD(&process.maybe_pending, seq_cst); set; set &= set - 1) {
		int signal = lowest_signal(set);

		FETCH(and, &process.maybe_pending, ~SIGBIT(signal), seq_cst);
		if (take_from_slot(signal, info) || take_from_kernel(signal, info)) {
			signals_route(); /* there may be more of it */
			return true;
		}
	}
	return false;
}

static sigbits look_at_process(void)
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

/* Like the kernel, this prefers the main thread. */
static struct thread *choose(sigbits bit)
{
	struct thread *t = LOAD(&process.last_chosen, relaxed);

	if (accepts_signal(main_thread, &bit))
		return main_thread;
	if (!accepts_signal(t, &bit))
		t = thread_search(accepts_signal, &bit);
	if (t)
		STORE(&process.last_chosen, t, relaxed);
	return t;
}

void signals_route(void)
{
	for (sigbits pending = look_at_process(); pending; pending &= pending - 1) {
		sigbits bit = SIGBIT(lowest_signal(pending));
		struct thread *t = choose(bit);

		if (!t)
			continue;
		/* The kernel can carry out a default action, even if the thread is stuck in a call.
		 */
		if (!(bit & (signals_handled() | OPEN_SIGNALS | LOAD(&t->signals.awaited, seq_cst) |
			     LOAD(&t->signals.mask, seq_cst) | LOAD(&process.in_slots, relaxed))))
			sys_sigmask(SIG_SETMASK, sys_sigmask(SIG_UNBLOCK, bit));
		else
			thread_alert(t, ATTENTION_PROCESS_SIGNAL);
	}
}

void signals_reroute(void)
{
	if (LOAD(&process.maybe_pending, seq_cst))
		signals_route();
}

sigbits signals_pending(struct thread *self)
{
	queue_caught(self);
	return LOAD(&self->signals.pending, relaxed) | look_at_process();
}

static bool discard_in(struct thread *t, void *signal)
{
	if (LOAD(&t->signals.pending, relaxed) & SIGBIT(*(int *)signal)) {
		lock(&t->lock);
		dequeue_locked(t, *(int *)signal, NULL);
		unlock(&t->lock);
	}
	return false;
}

void signals_discard(int signal)
{
	struct signal_info dropped;

	take_from_slot(signal, &dropped);
	if (LOAD(&process.ever_posted, seq_cst) & SIGBIT(signal))
		thread_search(discard_in, &signal);
}

void signal_set_mask(struct thread *self, sigbits mask)
{
	sigbits opened = signal_mask(self) & ~mask;

	STORE(&self->signals.mask, mask & ~UNBLOCKABLE_SIGNALS, seq_cst);
	/* The keeper may not have heard yet of a signal that the program knows was sent. */
	if (opened & signals_handled() & ~(SIGBIT(SIGNAL_CANCEL) | SIGBIT(SIGNAL_SET_IDS)))
		look_at_process();
	if (opened &
	    (LOAD(&self->signals.pending, seq_cst) | LOAD(&process.maybe_pending, seq_cst)))
		thread_flag(self, ATTENTION_SIGNAL);
}

void signals_thread_exits(struct thread *self)
{
	/* It has no id any more, so nothing new is posted. */
	while (LOAD(&self->signals.pending, relaxed)) {
		lock(&self->lock);
		sigbits pending = LOAD(&self->signals.pending, relaxed);

		if (pending)
			dequeue_locked(self, lowest_signal(pending), NULL);
		unlock(&self->lock);
	}
	/* A router may have chosen it without having flagged it yet. */
	if (EXCHANGE(&self->signals.mask, ALL_SIGNALS, seq_cst) != ALL_SIGNALS)
		signals_reroute();
}
