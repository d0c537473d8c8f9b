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

void lock_contended(struct lock *l)
{
	unsigned attempts = 0;

	while (LOAD(&l->held, relaxed) || !lock_try(l))
		backoff(&attempts);
}
