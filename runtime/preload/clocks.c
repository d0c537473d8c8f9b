#include "preload/clocks.h"

#include <dlfcn.h>
#include <pthread.h>
#include <time.h>

#include "arch/context.h"
#include "base/clock.h"
#include "sched/kernel/promote.h"

static int (*next_clock_gettime)(clockid_t id, struct timespec *time);

void clocks_init(void)
{
	next_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
}

EXPORTED int clock_gettime(clockid_t id, struct timespec *time)
{
	bool measures_cpu =
		id < 0 || id == CLOCK_THREAD_CPUTIME_ID || id == CLOCK_PROCESS_CPUTIME_ID;
	/* A syscall in the vDSO would trap every time, since that is never patched. */
	bool needs_runtime = measures_cpu || clock_function == clock_by_syscall;

	if (likely(next_clock_gettime && !(needs_runtime && arch_active)))
		return next_clock_gettime(id, time);
	long result = arch_program_syscall(SYS_clock_gettime, id, (long)time, 0, 0, 0);

	if (result < 0)
		errno = (int)-result;
	return result < 0 ? -1 : 0;
}

/* While a thread waits for a shared lock glibc has its kernel thread's id, which may not last. */
EXPORTED int pthread_getcpuclockid(pthread_t thread, clockid_t *id)
{
	enum { ID_SHIFT = 3, KIND_MASK = (1 << ID_SHIFT) - 1 };
	static typeof(pthread_getcpuclockid) *_Atomic next;

	if (!LOAD(&next, relaxed))
		STORE(&next, dlsym(RTLD_NEXT, "pthread_getcpuclockid"), relaxed);
	int error = LOAD(&next, relaxed)(thread, id);

	if (!error && arch_active)
		*id = (clockid_t)(~(unsigned)promoted_id_for(~(*id >> ID_SHIFT)) << ID_SHIFT) |
		      (*id & KIND_MASK);
	return error;
}

/* glibc's own calls the vDSO directly. */
EXPORTED clock_t clock(void)
{
	struct timespec time;

	if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time))
		return -1;
	return time.tv_sec * CLOCKS_PER_SEC + time.tv_nsec / (1000000000 / CLOCKS_PER_SEC);
}
