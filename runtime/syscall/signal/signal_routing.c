/* signal_routing.c - the signals that are pending for the process, and the choice of a thread for
 * each. */
#include "sched/carrier.h"
#include "sched/kernel/ids.h"
#include "sched/wait.h"
#include "syscall/signal/signals.h"
#include "syscall/signal/stops.h"

enum { SLOT_EMPTY, SLOT_BUSY, SLOT_FULL };

static PER_ACTIVATION struct {
	/* A superset, but for a moment, of what the process has pending. A router sets a bit and
	 * then reads masks; a thread writes its mask and then reads this; so one sees the other. */
	_Atomic sigbits maybe_pending;
	/* A search of all threads found none that accepts these. Since then only the one in
	 * `sole_taker` can have begun to, so there is no need to search again. */
	_Atomic sigbits unwanted;
	struct thread *_Atomic sole_taker[LAST_SIGNAL + 1];
	struct thread *_Atomic last_chosen;
	struct {
		_Atomic uint8_t state;
		struct signal_info info;
	} slots[LAST_SIGNAL + 1];
	_Atomic sigbits from_cpu_timers;
	struct thread *_Atomic last_sampled;
	_Atomic sigbits in_slots, new_in_slots;
} process CACHE_ALIGNED;

sigbits signals_in_slots(void)
{
	return LOAD(&process.in_slots, seq_cst);
}

void signals_visit_slots(sigbits set, void (*visit)(const struct signal_info *, void *), void *data)
{
	for (; set; set &= set - 1) {
		struct signal_info info = process.slots[lowest_signal(set)].info;

		if (LOAD(&process.slots[lowest_signal(set)].state, seq_cst) == SLOT_FULL &&
		    info.signal)
			visit(&info, data);
	}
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

	if (signal == SIGCONT) /* it may be the proof of a stop */
		stops_so_far();
	if (sys(SYS_rt_sigtimedwait, &set, &full, &now, sizeof(set)) <= 0)
		return false;
	*info = signal_info_from(&full);
	return true;
}

/* Those that it gets even if they are ignored. Linux drops one as it is sent, unless the thread
 * that it is addressed to blocks it; another is chosen only if the main thread does. */
static sigbits awaited_despite_action(struct thread *t)
{
	return LOAD(&t->signals.awaited, seq_cst) &
	       (t == main_thread ? signal_mask(t) : ALL_SIGNALS);
}

/* The kernel may have the thread's own too, and those that it has given up come before them. */
static bool take_next(struct thread *self, int signal, struct signal_info *info)
{
	const sigbits bit = SIGBIT(signal), paused = signal_relay_pause(bit);
	const bool is_own = signal_take_own(self, bit, info);
	const bool is_taken = is_own || signal_take_from_slot(signal, info) ||
			      (!(bit & OPEN_SIGNALS) && signal_take_from_kernel(signal, info));

	signal_relay_resume(paused);
	if (is_taken && !is_own && info->code == SI_TIMER)
		timer_note_delivery(info, true);
	return is_taken;
}

bool signal_take(struct thread *self, sigbits set, struct signal_info *info)
{
	if (signal_take_own(self, set, info))
		return true;
	for (set &= LOAD(&process.maybe_pending, seq_cst); set; set &= set - 1) {
		int signal = lowest_signal(set);
		sigbits unwanted =
			SIGBIT(signal) & ~signal_mask(self) & ~awaited_despite_action(self);

		FETCH(and, &process.maybe_pending, ~SIGBIT(signal), seq_cst);
		/* For a timer that is no delivery, nor is one that comes meanwhile. */
		if (unwanted & signals_ignored()) {
			signal_drop_if_ignored(self, signal);
			if (unwanted & signals_ignored())
				continue;
		}
		if (take_next(self, signal, info)) {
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
	return t && LOAD(&t->id, seq_cst) && thread_accepts(t, *(sigbits *)bit);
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
		if (accepts_signal(t, &bit) && !LOAD(&k->tenant.waits_since, relaxed))
			in_call = t;
		if (!(k = k->next)) { /* once only: `start` may have left the roster */
			k = first;
			first = NULL;
		}
		if (k == start)
			break;
	}
	return accepts_signal(last, &bit) ? last : in_call;
}

/* SIGCHLD is addressed to it, so an ignored one is kept if it blocks that. */
static struct thread *choose_parent(void)
{
	const sigbits bit = SIGBIT(SIGCHLD);
	struct thread *t = signal_find_parent();

	return t && bit & (signals_handled() | signal_mask(t)) ? t : NULL;
}

/* Like the kernel, this prefers the thread that the signal is about, and then the main thread. */
static struct thread *choose(int signal)
{
	sigbits bit = SIGBIT(signal);
	struct thread *t =
		bit & LOAD(&process.from_cpu_timers, relaxed) ? choose_running(bit) : NULL;

	if (!t && signal == SIGCHLD)
		t = choose_parent();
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

sigbits signals_left_to_main(void)
{
	return ~(OPEN_SIGNALS | LIBC_SIGNALS | STOP_SIGNALS | SIGBIT(SIGCONT) | SIGBIT(SIGCHLD) |
		 LOAD(&process.from_cpu_timers, relaxed));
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
	    !(bit & awaited_despite_action(t))) {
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

void signal_set_mask(struct thread *self, sigbits mask)
{
	sigbits old = signal_mask(self), opened = old & ~mask;

	if (unlikely(opened & LOAD(&process.maybe_pending, relaxed)) && self == main_thread)
		signals_drop_before_unblocking(opened & LOAD(&process.maybe_pending, relaxed));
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
