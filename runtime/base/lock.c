#include "base/lock.h"

#include <sched.h>

#include "base/clock.h"
#include "base/sys.h"

enum { SPINS = 100, YIELDS = 20 };
enum { YIELDS_AWAKE = 100000 }; /* in one wait: about a tenth of a second of CPU time */

PER_ACTIVATION _Atomic pid_t wakeful_tid;

/* A real-time thread that yields keeps the CPU from a peer of any other policy. */
static bool is_wakeful(void)
{
	if (sys(SYS_gettid) != LOAD(&wakeful_tid, relaxed))
		return false;
	long policy = sys(SYS_sched_getscheduler, 0) & ~SCHED_RESET_ON_FORK;

	return policy != SCHED_FIFO && policy != SCHED_RR && policy != SCHED_DEADLINE;
}

static bool has_passed(const struct timespec *deadline)
{
	struct timespec now;

	return deadline && !sys(SYS_clock_gettime, CLOCK_MONOTONIC, &now) &&
	       time_from_timespec(now) >= time_from_timespec(*deadline);
}

/* False unless the word has changed. On a busy CPU each yield takes milliseconds. */
static bool yield_while(_Atomic uint32_t *word, uint32_t value, const struct timespec *deadline,
			unsigned *yields_left)
{
	while (*yields_left && LOAD(word, relaxed) == value && !has_passed(deadline))
		*yields_left = sys(SYS_sched_yield) ? 0 : *yields_left - 1;
	return LOAD(word, relaxed) != value;
}

void await_peer(_Atomic uint32_t *word, uint32_t value, const struct timespec *deadline)
{
	unsigned yields_left = is_wakeful() ? YIELDS_AWAKE : 0;

	if (!yield_while(word, value, deadline, &yields_left))
		sys_futex_wait(word, value, deadline);
}

void backoff(unsigned *attempts)
{
	/* Yielding alone would never let a holder of lower priority run. */
	static const struct timespec nap = { 0, 50000 };

	if (++*attempts == SPINS + YIELDS && !is_wakeful())
		*attempts = YIELDS_AWAKE;
	if (*attempts < SPINS)
		cpu_relax();
	else if (*attempts < YIELDS_AWAKE)
		sys(SYS_sched_yield);
	else
		sys(SYS_nanosleep, &nap);
}

void lock_contended(_Atomic uint32_t *word)
{
	static const struct timespec longest = { 0, 1000000 };

	for (unsigned spins = 0; spins < SPINS; spins++) {
		uint32_t state = LOAD(word, relaxed);

		if (state == LOCK_FREE && CAS(word, &state, LOCK_HELD))
			return;
		cpu_relax();
	}
	unsigned yields_left = is_wakeful() ? YIELDS_AWAKE : 0;

	/* Others may still sleep, so whoever has slept takes the lock in that state. An unlock
	 * misses a mark that is set between its load and its store, so each sleep has an end. */
	for (unsigned attempts = 0; EXCHANGE(word, LOCK_HAS_SLEEPERS, acquire) != LOCK_FREE;)
		if (!yield_while(word, LOCK_HAS_SLEEPERS, NULL, &yields_left) &&
		    sys(SYS_futex, word, FUTEX_WAIT_PRIVATE, LOCK_HAS_SLEEPERS, &longest) ==
			    -ENOSYS)
			backoff(&attempts); /* a seccomp filter forbids it */
}

void lock_wake_sleeper(_Atomic uint32_t *word)
{
	/* Unlike the plain wake, this one is left out where a seccomp filter forbids it. */
	sys(SYS_futex, word, FUTEX_WAKE_BITSET_PRIVATE, 1, 0, 0, FUTEX_BITSET_MATCH_ANY);
}
