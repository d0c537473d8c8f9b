/* signal_fatal.c - lets the kernel end the process within the sender's kill, as it does when some
 * thread would take a fatal signal. The keeper leaves such a signal unblocked: it is "exposed".
 *
 * Invariant: an exposed signal has its default action, and a witness: a thread that accepts it.
 * Covering a signal waits for the keeper. Exposing one is left to the keeper, which holds back
 * after a cover, so a thread that keeps changing its mask seldom waits. Meanwhile the signal is
 * "unsettled", and threads look for it themselves (signal_order.c). */
#include <gnu/libc-version.h>

#include "arch/patch/object.h"
#include "base/clock.h"
#include "sched/kernel/keeper.h"
#include "syscall/signal/signals.h"

/* A review may visit every thread, so the pause grows with their number. */
#define PAUSE (10 * MILLISECOND)
#define PAUSE_FOR_EACH_THREAD (10 * MICROSECOND)

/* Fatal signals that a thread may accept, though the kernel sees them blocked. */
static PER_ACTIVATION _Atomic sigbits fatal_unsettled CACHE_ALIGNED;
static PER_ACTIVATION _Atomic unsigned unblockings;

static PER_ACTIVATION struct {
	LOCK(fatal_signals) lock;
	_Atomic sigbits by_default, exposed;
	_Atomic sigbits to_review; /* cleared before a review, and `fatal_unsettled` after it */
	sigbits spared;		   /* have a witness, but the main thread awaits them */
	struct thread *witness[LAST_SIGNAL + 1];
	uint32_t found_at; /* the record at which the last search ended */
	int64_t review_at;
	struct object libc;
} fatal_signals CACHE_ALIGNED;

void fatal_signals_import(void)
{
	if (!object_find((uintptr_t)gnu_get_libc_version, &fatal_signals.libc))
		fatal_signals.libc = (struct object){ 0 };
}

bool mask_is_brief(const void *address, sigbits mask)
{
	return mask == ALL_SIGNALS && (uintptr_t)address >= fatal_signals.libc.code_start &&
	       (uintptr_t)address < (uintptr_t)fatal_signals.libc.unwind_header;
}

/* The keeper cannot be chosen while it has a signal of its own, such as a nudge or a timer's. */
bool fatal_signals_may_lag(void)
{
	return LOAD(&fatal_unsettled, seq_cst) || keeper_is_nudged() || timers_kick_keeper();
}

void fatal_signal_let_in(int signal)
{
	FETCH(add, &unblockings, 1, seq_cst);
	sys_sigmask(SIG_SETMASK, sys_sigmask(SIG_UNBLOCK, SIGBIT(signal)));
	FETCH(sub, &unblockings, 1, seq_cst);
}

void fatal_signals_await_action(void)
{
	for (unsigned attempts = 0; LOAD(&unblockings, seq_cst);)
		backoff(&attempts);
}

static void unsettle(sigbits set)
{
	bool first = !FETCH(or, &fatal_signals.to_review, set, seq_cst);

	FETCH(or, &fatal_unsettled, set, seq_cst);
	if (first)
		keeper_nudge();
}

void fatal_signals_accepted(sigbits set)
{
	set &= LOAD(&fatal_signals.by_default, seq_cst) & ~LOAD(&fatal_signals.exposed, seq_cst);
	if (unlikely(set) && set & ~LOAD(&fatal_signals.to_review, seq_cst))
		unsettle(set);
}

/* The kernel offers a signal to the main thread first, so one that it awaits is not fatal. */
static sigbits awaited_by_main(void)
{
	return LOAD(&main_thread->signals.awaited, seq_cst);
}

/* Makes the thread the witness of those in the set that it accepts, and takes them out of it.
 * A thread writes its mask and then reads its flag; this does the reverse. */
static bool enlist_locked(struct thread *t, void *wanted)
{
	ASSERT_LOCKED(&fatal_signals.lock);
	pid_t id = LOAD(&t->id, seq_cst);
	sigbits *set = wanted;

	if (!id || !(*set & ~LOAD(&t->signals.mask, seq_cst)))
		return !*set;
	STORE(&t->signals.is_witness, true, seq_cst);
	sigbits accepted = *set & ~LOAD(&t->signals.mask, seq_cst);

	if (LOAD(&t->id, seq_cst) != id)
		return false;
	*set &= ~accepted;
	for (; accepted; accepted &= accepted - 1)
		fatal_signals.witness[lowest_signal(accepted)] = t;
	return !*set;
}

/* Returns those in the set that no thread accepts. */
static sigbits find_witnesses_locked(sigbits set)
{
	ASSERT_LOCKED(&fatal_signals.lock);
	if (enlist_locked(main_thread, &set))
		return set;
	struct thread *last = thread_search_from(fatal_signals.found_at, enlist_locked, &set) ?:
				      thread_search(enlist_locked, &set);

	fatal_signals.found_at = last ? last->number : 0;
	return set;
}

static void cover_and_unlock(sigbits set)
{
	set &= FETCH(and, &fatal_signals.exposed, ~set, seq_cst);
	if (set) {
		fatal_signals.review_at =
			clock_now() + PAUSE + thread_count() * PAUSE_FOR_EACH_THREAD;
		unsettle(set);
		keeper_set_unblocked(LOAD(&fatal_signals.exposed, relaxed));
	}
	unlock(&fatal_signals.lock);
	keeper_await_mask(); /* also for a cover that another thread has just begun */
}

void fatal_signals_refused(struct thread *self, sigbits closed)
{
	sigbits orphans = 0, mask = signal_mask(self);

	if (!(closed & LOAD(&fatal_signals.by_default, seq_cst)))
		return;
	bool stays = false;

	lock(&fatal_signals.lock);
	for (sigbits set = LOAD(&fatal_signals.exposed, relaxed); set; set &= set - 1) {
		if (fatal_signals.witness[lowest_signal(set)] == self) {
			orphans |= mask & SIGBIT(lowest_signal(set));
			stays |= !(mask & SIGBIT(lowest_signal(set)));
		}
	}
	STORE(&self->signals.is_witness, stays, relaxed);
	cover_and_unlock(find_witnesses_locked(orphans));
}

void fatal_signals_awaited(struct thread *self, sigbits set)
{
	if (self != main_thread || !(set & LOAD(&fatal_signals.by_default, relaxed)))
		return;
	lock(&fatal_signals.lock);
	cover_and_unlock(set);
}

void fatal_signals_await_over(struct thread *self, sigbits set)
{
	if (self != main_thread || !(set & LOAD(&fatal_signals.by_default, relaxed)))
		return;
	lock(&fatal_signals.lock);
	set = fatal_signals.spared;
	fatal_signals.spared = 0;
	unlock(&fatal_signals.lock);
	fatal_signals_accepted(set);
}

bool fatal_signal_is_harmless(int signal)
{
	lock(&fatal_signals.lock);
	bool harmless =
		!((LOAD(&fatal_signals.by_default, relaxed) | keeper_may_take()) & SIGBIT(signal));

	unlock(&fatal_signals.lock);
	return harmless;
}

void fatal_signal_set(int signal, bool fatal)
{
	sigbits bit = SIGBIT(signal) & ~(OPEN_SIGNALS | UNBLOCKABLE_SIGNALS | LIBC_SIGNALS);

	if (!bit || (!fatal && fatal_signal_is_harmless(signal)))
		return;
	lock(&fatal_signals.lock);
	if (fatal) {
		bit &= ~FETCH(or, &fatal_signals.by_default, bit, seq_cst);
		unlock(&fatal_signals.lock);
		fatal_signals_accepted(bit);
		return;
	}
	FETCH(and, &fatal_signals.by_default, ~bit, seq_cst);
	cover_and_unlock(bit);
}

static void review_locked(void)
{
	ASSERT_LOCKED(&fatal_signals.lock);
	sigbits asked = EXCHANGE(&fatal_signals.to_review, 0, seq_cst);
	sigbits wanted = asked & LOAD(&fatal_signals.by_default, seq_cst) &
			 ~LOAD(&fatal_signals.exposed, relaxed);
	sigbits accepted = wanted & ~find_witnesses_locked(wanted), awaited = awaited_by_main();

	fatal_signals.spared |= accepted & awaited;
	FETCH(or, &fatal_signals.exposed, accepted & ~awaited, seq_cst);
	FETCH(add, &unblockings, 1, seq_cst);
	keeper_set_unblocked(LOAD(&fatal_signals.exposed, relaxed));
	FETCH(sub, &unblockings, 1, seq_cst);
	STORE(&fatal_unsettled, 0, seq_cst);
	FETCH(or, &fatal_unsettled, LOAD(&fatal_signals.to_review, seq_cst), seq_cst);
}

int64_t fatal_signals_review(void)
{
	if (!LOAD(&fatal_signals.to_review, seq_cst) && !LOAD(&fatal_unsettled, seq_cst))
		return NEVER;
	lock(&fatal_signals.lock);
	int64_t due = fatal_signals.review_at, now = clock_now();

	if (now >= due) {
		review_locked();
		fatal_signals.review_at = now + thread_count() * PAUSE_FOR_EACH_THREAD;
	}
	unlock(&fatal_signals.lock);
	return now >= due ? NEVER : due;
}
