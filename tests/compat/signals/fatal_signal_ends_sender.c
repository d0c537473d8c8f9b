/* A thread that sends its own process a signal that ends it does not get to choose another status.
 */
#include "check.h"
#include <sys/resource.h>

enum { ROUNDS = 10 };
static int started[2];

static void *idle(void *arg)
{
	put(started[1], 's'); /* glibc starts a thread with every signal blocked */
	while (arg)
		pause();
	return NULL;
}

static void expect_death(int sig, int to_thread)
{
	pid_t child = OK(fork());

	if (!child) {
		pthread_t other = start(idle, 1);

		get(started[0]);
		to_thread ? pthread_kill(other, sig) : kill(getpid(), sig);
		_exit(0);
	}
	EQ(reap(child), -sig);
}

int main(void)
{
	const int without_core[] = { SIGTERM, SIGPIPE, SIGPROF, SIGRTMIN };
	const int with_core[] = { SIGQUIT, SIGABRT, SIGSEGV };

	OK(pipe(started));
	OK(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }));
	for (int round = 0; round < ROUNDS; round++) {
		for (size_t i = 0; i < sizeof without_core / sizeof *without_core; i++) {
			on_signal(without_core[i], SIG_DFL, 0);
			expect_death(without_core[i], 0);
			expect_death(without_core[i], 1);
		}
		for (size_t i = 0; i < sizeof with_core / sizeof *with_core; i++) {
			on_signal(with_core[i], SIG_DFL, 0);
			expect_death(with_core[i], 0);
		}
	}
	join(start(idle, 0)); /* the children leave no statistics */
}
