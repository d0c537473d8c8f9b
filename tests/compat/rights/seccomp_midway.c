/* No transfer fails, and nobody is killed, while another thread installs a filter for all that
 * allows it. */
#include "filters.h"

enum { THREADS = 8, REPEATS = 20 };

static _Atomic int started, done;

static void *transfer(void *unused)
{
	int ends[2];

	OK(pipe(ends));
	for (int round = 0; !done; round++) {
		put(ends[1], 'x');
		EQ(get(ends[0]), 'x');
		started += !round;
	}
	return unused;
}

static void confine_midway(long verdict)
{
	static const int never_made[] = { SYS_preadv2, SYS_pwritev2 };
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		threads[i] = start(transfer, 0);
	while (started < THREADS)
		sleep_ms(1);
	filter_calls(never_made, COUNT(never_made), verdict, SECCOMP_RET_ALLOW,
		     SECCOMP_FILTER_FLAG_TSYNC);
	done = 1;
	for (int i = 0; i < THREADS; i++)
		join(threads[i]);
}

int main(void)
{
	int failed = 0;

	need(prctl(PR_GET_SECCOMP) >= 0, "seccomp");
	for (int i = 0; i < REPEATS; i++)
		failed |= fails_apart("refusing", confine_midway, SECCOMP_RET_ERRNO | ENOSYS) |
			  fails_apart("killing", confine_midway, SECCOMP_RET_KILL_PROCESS);
	return failed;
}
