/* A thread that has been joined, and had a filter of its own, no longer stands in the way of a
 * filter for all. */
#include "filters.h"

enum { CHILDREN = 20, REPEATS = 8 };

static void *nap(void *unused)
{
	sleep_ms(2);
	return unused;
}

static void *confine_self(void *unused)
{
	filter_call(SYS_reboot, SECCOMP_RET_ERRNO | EPERM);
	run_threads(CHILDREN, nap);
	return unused;
}

static void *idle(void *unused)
{
	pause();
	return unused;
}

/* A join returns a moment before Linux forgets the thread. */
static void await_exits(void)
{
	for (char text[4096] = ""; !strstr(text, "\nThreads:\t2\n");) {
		int status = OK(open("/proc/self/status", O_RDONLY));

		text[OK(read(status, text, sizeof(text) - 1))] = 0;
		OK(close(status));
	}
}

static void confine_all(long flags)
{
	static const int denied = SYS_swapon;

	start(idle, 0);
	join(start(confine_self, 0));
	await_exits();
	filter_calls(&denied, 1, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW,
		     SECCOMP_FILTER_FLAG_TSYNC | flags);
}

int main(void)
{
	int failed = 0;

	need(prctl(PR_GET_SECCOMP) >= 0, "seccomp");
	for (int i = 0; i < REPEATS; i++)
		failed |= fails_apart("naming a dissenter", confine_all, 0) |
			  fails_apart("with ESRCH", confine_all, SECCOMP_FILTER_FLAG_TSYNC_ESRCH);
	return failed;
}
