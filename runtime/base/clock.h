/* clock.h - time in nanoseconds, and a cheaper count of CPU ticks for the switch path. */
#pragma once

#include <time.h>

#include "base/base.h"

#define MICROSECOND 1000L
#define MILLISECOND 1000000L
#define SECOND 1000000000L
#define NEVER INT64_MAX

/* The vDSO's clock_gettime, or the plain syscall. Returns 0 or a negative errno. */
extern int (*clock_function)(clockid_t clock, struct timespec *time);
int clock_by_syscall(clockid_t clock, struct timespec *time);
void clock_use_vdso(int (*function)(clockid_t, struct timespec *));

/* Where reading the time takes a syscall, a seccomp filter may refuse it. The caller then gets the
 * time of the kernel's last tick, and this says how far behind that may be. Otherwise it is 0. */
int64_t clock_lag_by_syscall(void);

static inline int64_t clock_lag(void)
{
	return unlikely(clock_function == clock_by_syscall) ? clock_lag_by_syscall() : 0;
}

/* Measures the counter's rate roughly, and starts the span over which it is measured exactly. */
void clock_calibrate(void);
int64_t clock_ticks_to_ns(uint64_t ticks);

extern uint64_t clock_ticks_per_ms;

/* For thresholds, which need only be right within a few percent. */
static inline uint64_t clock_ticks_in(int64_t span)
{
	enum { SHIFT = 20 };

	/* With a constant span this is one multiplication. */
	return clock_ticks_per_ms * ((span << SHIFT) / MILLISECOND) >> SHIFT;
}

/* May the calling kernel thread read the CPU's counter? */
bool clock_has_counter(void);
/* A thread is about to lose the CPU's counter, which the vDSO reads too. From now on time comes
 * from the kernel, and ticks are made from that. */
void clock_avoid_counter(void);
uint64_t clock_ticks_from_time(void);
extern _Atomic bool clock_avoids_counter;

static inline uint64_t clock_ticks(void)
{
	if (unlikely(LOAD(&clock_avoids_counter, acquire)))
		return clock_ticks_from_time();
	return cpu_counter();
}

static inline int64_t time_add(int64_t time, int64_t span)
{
	return __builtin_add_overflow(time, span, &time) ? NEVER : time;
}

static inline int64_t time_from_timespec(struct timespec time)
{
	return time.tv_sec >= NEVER / SECOND ? NEVER : time.tv_sec * SECOND + time.tv_nsec;
}

static inline struct timespec time_to_timespec(int64_t time)
{
	return (struct timespec){ time / SECOND, time % SECOND };
}

static inline int64_t clock_read(clockid_t clock)
{
	struct timespec time = { 0, 0 };

	clock_function(clock, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

static inline int64_t clock_now(void)
{
	return clock_read(CLOCK_MONOTONIC);
}

/* A deadline that is at least `span` away. */
static inline int64_t clock_after(int64_t span)
{
	int64_t deadline = time_add(clock_now(), span);

	return time_add(deadline, clock_lag());
}
