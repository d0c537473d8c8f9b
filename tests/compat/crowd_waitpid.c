/* More threads than CPUs can each wait for a child that another thread forked, while yet
 * another thread lets the children go. Each gets its own child's status. */
#include "check.h"
#include <stdatomic.h>

static int count, gate[2];
static pid_t *children;
static atomic_int arrived;

static void *waiter(void *arg)
{
	long id = (long)arg;
	arrived++;
	if (id % 2) {
		EQ(reap(children[id]), id % 100);
	} else {
		siginfo_t info;
		OK(waitid(P_PID, children[id], &info, WEXITED));
		EQ(info.si_status, id % 100);
	}
	return arg;
}

static void *releaser(void *arg)
{
	while (arrived < count)
		sleep_ms(1);
	sleep_ms(30);
	OK(close(gate[1]));
	return arg;
}

int main(void)
{
	count = cpus() + 70;
	children = calloc(count, sizeof *children);
	OK(pipe(gate));
	for (int i = 0; i < count; i++) {
		if ((children[i] = OK(fork())) == 0) {
			char c;
			OK(close(gate[1]));
			EQ(read(gate[0], &c, 1), 0);
			_exit(i % 100);
		}
	}
	pthread_t t = start(releaser, 0);
	run_threads(count, waiter);
	join(t);
	FAILS(waitpid(-1, NULL, WNOHANG | __WALL), ECHILD);
}
