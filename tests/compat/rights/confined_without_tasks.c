/* A sandbox forbids new tasks, and then each of its threads confines itself. A failed
 * attempt to lift the ban changes nothing. */
#include "filters.h"
#include <sys/resource.h>

enum { THREADS = 12, NICE = 3 };

static pthread_barrier_t everyone;

static void *confine(void *unused)
{
	pthread_barrier_wait(&everyone);
	OK(setpriority(PRIO_PROCESS, 0, NICE));
	filter_call(SYS_getppid, SECCOMP_RET_ERRNO | EPERM);
	pthread_barrier_wait(&everyone);
	EQ(getpriority(PRIO_PROCESS, 0), NICE);
	FAILS(syscall(SYS_getppid), EPERM);
	return unused;
}

int main(void)
{
	pthread_t threads[THREADS];

	become_ordinary_user();
	pthread_barrier_init(&everyone, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		threads[i] = start(confine, 0);
	OK(setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0, 0 }));
	FAILS(setrlimit(RLIMIT_NPROC, &(struct rlimit){ 1000, 1000 }), EPERM);
	pthread_barrier_wait(&everyone);
	pthread_barrier_wait(&everyone);
	for (int i = 0; i < THREADS; i++)
		join(threads[i]);
	OK(syscall(SYS_getppid));
}
