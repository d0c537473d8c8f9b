#include "base/lock.h"

#include "base/sys.h"

enum { SPINS = 100, YIELDS = 20 };

void backoff(unsigned *attempts)
{
	/* Yielding alone would never let a holder of lower priority run. */
	static const struct timespec nap = { 0, 50000 };

	if (++*attempts < SPINS)
		cpu_relax();
	else if (*attempts < SPINS + YIELDS)
		sys(SYS_sched_yield);
	else
		sys(SYS_nanosleep, &nap);
}

void lock_contended(_Atomic uint32_t *word)
{
	for (unsigned spins = 0; spins < SPINS; spins++) {
		uint32_t state = LOAD(word, relaxed);

		if (state == LOCK_FREE && CAS(word, &state, LOCK_HELD))
			return;
		cpu_relax();
	}
	/* Others may still sleep, so whoever has slept takes the lock in that state. */
	while (EXCHANGE(word, LOCK_HAS_SLEEPERS, acquire) != LOCK_FREE)
		sys_futex_wait(word, LOCK_HAS_SLEEPERS, NULL);
}

void lock_wake_sleeper(_Atomic uint32_t *word)
{
	sys_futex_wake_some(word, 1);
}
