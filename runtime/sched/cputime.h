/* cputime.h - each thread's CPU time. A switch counts CPU ticks; after a long run the kernel's
 * clock says how much of it the carrier spent waiting. */
#pragma once

#include "sched/thread.h"

#define LONG_RUN_TICKS clock_ticks_in(800 * MICROSECOND)
/* Linux fires a timer on a thread's clock no later than this after its expiry. */
#define LONGEST_TICK (10 * MILLISECOND)

/* The kernel's clock for a kernel thread, in nanoseconds. */
int64_t cputime_of(struct kthread *k);
int64_t cputime_of_tid(pid_t tid);
void cputime_start(struct kthread *self);
uint64_t cputime_lost(struct kthread *self, uint64_t now);
/* In nanoseconds. The thread must be locked, or the caller. */
int64_t cputime_read(struct thread *t);
/* Likewise, but it binds no later reading. */
int64_t cputime_estimate(struct thread *t);
/* Counts the time that the main thread used before it became virtual. */
void cputime_import(void);

static inline void cputime_add(struct thread *t, uint64_t ticks)
{
	STORE(&t->cpu_ticks, LOAD(&t->cpu_ticks, relaxed) + ticks, relaxed);
}

/* Returns the ticks that it has charged. */
static inline uint64_t cputime_charge(struct kthread *self, struct thread *t, uint64_t now)
{
	uint64_t ran = now - LOAD(&self->switched_at, relaxed);

	if (unlikely(ran > LONG_RUN_TICKS)) {
		uint64_t lost = cputime_lost(self, now);

		t->ran_long = true;
		ran = (int64_t)ran < 0 ? 0 : ran - MIN(lost, ran);
	}
	cputime_add(t, ran);
	return ran;
}
