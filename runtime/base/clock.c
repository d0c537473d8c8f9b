#include "base/clock.h"

#include <sys/prctl.h>

#include "base/lock.h"
#include "base/sys.h"

enum { FRACTION_BITS = 24 };

#define RATE_SAMPLE_SPAN (8 * MICROSECOND)
/* The kernel's tick is 10 ms at most, and adds only whole ticks to a coarse clock. */
#define COARSE_LAG (20 * MILLISECOND)

uint64_t clock_ticks_per_ms = MILLISECOND;

static uint64_t first_ticks;
static int64_t first_time;

_Atomic bool clock_avoids_counter;
/* Where the counter was left. Published by the release of the flag above. */
static struct {
	uint64_t ticks, per_ns;
	int64_t time;
} last;

static int (*vdso_function)(clockid_t, struct timespec *);

/* The vDSO's coarse clocks need neither the kernel nor the CPU's counter. */
int clock_by_syscall(clockid_t clock, struct timespec *time)
{
	int result = (int)sys(SYS_clock_gettime, clock, time);

	if (likely(result != -ENOSYS) || !vdso_function)
		return result;
	if (clock == CLOCK_MONOTONIC)
		return vdso_function(CLOCK_MONOTONIC_COARSE, time);
	return clock == CLOCK_REALTIME ? vdso_function(CLOCK_REALTIME_COARSE, time) : result;
}

int (*clock_function)(clockid_t, struct timespec *) = clock_by_syscall;

void clock_use_vdso(int (*function)(clockid_t, struct timespec *))
{
	clock_function = vdso_function = function;
}

int64_t clock_lag_by_syscall(void)
{
	return sys_may(SYS_clock_gettime, (const long[6]){ CLOCK_MONOTONIC }) ? 0 : COARSE_LAG;
}

/* An interruption, or the first step of a coarse clock, can spoil one sample. */
static uint64_t sample_rate(void)
{
	uint64_t ticks = clock_ticks();
	int64_t began = clock_now(), elapsed;

	do
		elapsed = clock_now() - began;
	while (elapsed < RATE_SAMPLE_SPAN && began); /* a seccomp filter may refuse the clock */
	return (clock_ticks() - ticks) * MILLISECOND / MAX(elapsed, 1);
}

void clock_calibrate(void)
{
	uint64_t a = sample_rate(), b = sample_rate(), c = sample_rate();

	clock_ticks_per_ms = MAX(MIN(a, b), MIN(MAX(a, b), c)); /* the median */
	first_time = clock_now();
	first_ticks = clock_ticks();
}

int64_t clock_ticks_to_ns(uint64_t ticks)
{
	uint64_t elapsed = clock_now() - first_time, counted = clock_ticks() - first_ticks;

	for (; elapsed >> (63 - FRACTION_BITS); counted >>= 1)
		elapsed >>= 1;
	uint64_t scale = (elapsed << FRACTION_BITS) / (counted | 1);

	return (int64_t)(((unsigned __int128)ticks * scale) >> FRACTION_BITS);
}

bool clock_has_counter(void)
{
	int mode = PR_TSC_ENABLE;

	sys(SYS_prctl, PR_GET_TSC, &mode);
	return mode == PR_TSC_ENABLE;
}

void clock_avoid_counter(void)
{
	static PER_ACTIVATION LOCK(clock) once;

	lock(&once);
	clock_function = clock_by_syscall;
	if (!LOAD(&clock_avoids_counter, relaxed)) {
		/* Before activation the counter may be gone already, and no tick has been noted. */
		bool counting = clock_has_counter() && first_time;
		int64_t span = counting ? clock_ticks_to_ns(1UL << FRACTION_BITS) : 0;

		last.per_ns = span ? (1UL << 2 * FRACTION_BITS) / span : 1UL << FRACTION_BITS;
		last.time = clock_now();
		last.ticks = counting ? clock_ticks() : (uint64_t)last.time;
		STORE(&clock_avoids_counter, true, release);
	}
	unlock(&once);
}

uint64_t clock_ticks_from_time(void)
{
	unsigned __int128 elapsed = clock_now() - last.time;

	return last.ticks + (uint64_t)(elapsed * last.per_ns >> FRACTION_BITS);
}
