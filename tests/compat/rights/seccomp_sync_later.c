/* Under a filter from before the first thread, as in a container, the last thread adds one, starts
 * a thread, and adds another for both. */
#include "filters.h"

static pthread_barrier_t confined;

static void *nothing(void *unused)
{
	return unused;
}

static void *obey(void *unused)
{
	pthread_barrier_wait(&confined);
	FAILS(syscall(SYS_getppid), EPERM);
	FAILS(syscall(SYS_getpgid, 0), EACCES);
	return unused;
}

static void confine_in_steps(long unused)
{
	(void)unused;
	filter_call(SYS_acct, SECCOMP_RET_ERRNO | EPERM);
	join(start(nothing, 0));
	filter_call(SYS_getppid, SECCOMP_RET_ERRNO | EPERM);
	pthread_barrier_init(&confined, NULL, 2);
	pthread_t other = start(obey, 0);

	filter_calls(&(int){ SYS_getpgid }, 1, SECCOMP_RET_ERRNO | EACCES, SECCOMP_RET_ALLOW,
		     SECCOMP_FILTER_FLAG_TSYNC);
	obey(NULL);
	join(other);
}

int main(void)
{
	EQ(fails_apart("confined", confine_in_steps, 0), 0);
	join(start(nothing, 0)); /* on the chosen back end, which the filter rules out */
}
