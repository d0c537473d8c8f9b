/* lock.h - the runtime's lock, for short sections. Zero is unlocked.
 * Never hold one while parked, and never take one in a kernel signal handler. */
#pragma once

#include "base/base.h"

struct lock {
	_Atomic uint8_t held;
};

/* One step of waiting for another kernel thread: spins at first, then gives up the CPU. */
void backoff(unsigned *attempts);
void lock_contended(struct lock *l);

static inline bool lock_try(struct lock *l)
{
	/* Acquire pairs with the release in unlock(). */
	return !EXCHANGE(&l->held, 1, acquire);
}

static inline void lock(struct lock *l)
{
	if (unlikely(!lock_try(l)))
		lock_contended(l);
}

static inline void unlock(struct lock *l)
{
	STORE(&l->held, 0, release);
}
