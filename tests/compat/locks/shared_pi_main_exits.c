/* When the main thread leaves with a robust, priority-inheriting shared mutex, a process that waits
 * for it gets it at once. Real-time middleware relies on that whichever thread the owner was.
 * The kernel hands over one that is not robust too. */
#include "skip.h"
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static int done[2];

static void *nothing(void *arg)
{
	return arg;
}

/* The process goes on without its main thread. */
static void *outlive(void *arg)
{
	get(done[0]);
	run_threads(4, nothing);
	OK(setgid(getgid()));
	return arg;
}

static void check(long robustness)
{
	int held[2];
	struct timespec until;
	pthread_mutexattr_t attr;
	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, (int)robustness);
	pthread_mutexattr_setprotocol(&attr, PTHREAD_PRIO_INHERIT);
	pthread_mutex_t *lock =
		mmap(NULL, sizeof *lock, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	need(pthread_mutex_init(lock, &attr) == 0, "shared robust priority-inheriting mutexes");
	OK(pipe(held));
	OK(pipe(done));

	pid_t child = OK(fork());
	if (child == 0) {
		start(outlive, 0);
		EQ(pthread_mutex_lock(lock), 0);
		put(held[1], 'h');
		while (!(*(_Atomic unsigned *)lock & FUTEX_WAITERS))
			sleep_ms(1);
		pthread_exit(NULL);
	}
	get(held[0]);
	OK(clock_gettime(CLOCK_REALTIME, &until));
	until.tv_sec += 20;
	/* glibc would abort for one that is not robust. */
	long result = robustness == PTHREAD_MUTEX_ROBUST ?
			      pthread_mutex_timedlock(lock, &until) :
			      syscall(SYS_futex, lock, FUTEX_LOCK_PI, 0, &until);
	put(done[1], 'd');
	EQ(reap(child), 0);
	EQ(result, robustness == PTHREAD_MUTEX_ROBUST ? EOWNERDEAD : 0);
}

int main(void)
{
	check(PTHREAD_MUTEX_ROBUST);
	check(PTHREAD_MUTEX_STALLED);
}
