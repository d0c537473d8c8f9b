/* A thread's nice value and unshared working directory follow it and reach no other thread.
 * A child's parent-death signal fires when the thread that forked it ends, and no sooner. */
#include "check.h"
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { THREADS = 8 };
static pthread_barrier_t everyone;
static int base_nice;

static void *changer(void *arg)
{
	int odd = (long)arg % 2, nice = odd && base_nice < 19 ? base_nice + 1 : base_nice;
	int moved = odd && unshare(CLONE_FS) == 0; /* some containers forbid unshare */
	char directory[16];
	if (odd)
		OK(setpriority(PRIO_PROCESS, gettid(), nice));
	if (moved)
		OK(chdir("/dev"));
	for (int round = 0; round < 5; round++) {
		pthread_barrier_wait(&everyone);
		EQ(getpriority(PRIO_PROCESS, 0), nice);
		EQ(getcwd(directory, sizeof directory), directory);
		EQ(strcmp(directory, moved ? "/dev" : "/"), 0);
		if (moved)
			OK(close(OK(open("null", O_RDONLY))));
	}
	return arg;
}

static void *forker(void *arg)
{
	int ready[2];
	(void)arg;
	OK(pipe(ready));
	pid_t child = OK(fork());
	if (child == 0) {
		OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
		put(ready[1], 'r');
		sleep(10);
		_exit(0);
	}
	get(ready[0]);
	run_threads(THREADS, changer);
	EQ(waitpid(child, NULL, WNOHANG), 0);
	return (void *)(long)child;
}

int main(void)
{
	OK(chdir("/"));
	base_nice = getpriority(PRIO_PROCESS, 0);
	pthread_barrier_init(&everyone, NULL, THREADS);
	EQ(reap(join(start(forker, 0))), -SIGKILL);
	EQ(getpriority(PRIO_PROCESS, 0), base_nice);
}
