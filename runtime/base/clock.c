#include "base/clock.h"

#include "base/sys.h"

static uint64_t first_ticks;
static int64_t first_time;

int clock_by_syscall(clockid_t clock, struct timespec *time)
{
	return (int)sys(SYS_clock_gettime, clock, time);
}

int (*clock_function)(clockid_t, struct timespec *) = clock_by_syscall;

void clock_calibrate(void)
{
	first_time = clock_now();
	first_ticks = clock_ticks();
}

int64_t clock_ticks_to_ns(uint64_t ticks)
{
	enum { FRACTION_BITS = 24 };
	uint64_t elapsed = clock_now() - first_time, counted = clock_ticks() - first_ticks;

	for (; elapsed >> (63 - FRACTION_BITS); counted >>= 1)
		elapsed >>= 1;
	uint64_t scale = (elapsed << FRACTION_BITS) / (counted | 1);

	return (int64_t)(((unsigned __int128)ticks * scale) >> FRACTION_BITS);
}
