/* cputime.h - each thread's CPU time. A switch counts CPU ticks, which go on while the kernel
 * thread is off the CPU. So a long run counts for no more than the kernel's clock has gained since
 * its last reading, the mark. That is never too little, and a fresh mark keeps the excess small. */
#pragma once

#include "sched/thread.h"

/* The longest run that goes unchecked, and the age at which a mark is renewed. A reading takes some
 * 0.3% of this. */
#define CPU_MARK_TICKS clock_ticks_in(200 * MICROSECOND)
/* Linux fires a timer on a thread's clock no later than this after its expiry. */
#define LONGEST_TICK (10 * MILLISECOND)

/* The kernel's clock for a kernel thread, in nanoseconds. */
int64_t cputime_of(struct kthread *k);
int64_t cputime_of_tid(pid_t tid);
void cputime_start(struct kthread *self);
/* Returns how many of the run's ticks count, and renews the mark. */
uint64_t cputime_end_long_run(struct kthread *self, uint64_t ran, uint64_t now);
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

	if (unlikely(ran > CPU_MARK_TICKS))
		ran = cputime_end_long_run(self, ran, now);
	cputime_add(t, ran);
	return ran;
}

/* Between two runs. Returns the ticks at which the next begins. */
static inline uint64_t cputime_freshen(struct kthread *self)
{
	uint64_t now = clock_ticks();

	if (likely(now - self->cpu_mark.ticks <= CPU_MARK_TICKS))
		return now;
	cputime_start(self);
	return clock_ticks();
}
