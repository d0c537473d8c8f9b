#include "preload/clocks.h"

#include <dlfcn.h>
#include <time.h>

#include "arch/context.h"

static int (*next_clock_gettime)(clockid_t clock, struct timespec *time);

void clocks_init(void)
{
	next_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
}

EXPORTED int clock_gettime(clockid_t clock, struct timespec *time)
{
	bool measures_cpu =
		clock < 0 || clock == CLOCK_THREAD_CPUTIME_ID || clock == CLOCK_PROCESS_CPUTIME_ID;

	if (likely(next_clock_gettime && !(measures_cpu && arch_active)))
		return next_clock_gettime(clock, time);
	long result = arch_program_syscall(SYS_clock_gettime, clock, (long)time, 0, 0, 0);

	if (result < 0)
		errno = (int)-result;
	return result < 0 ? -1 : 0;
}
