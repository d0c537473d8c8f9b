/* A program that is sent no signal sees none: it starts with no handlers, its own handlers
 * never run, and no wait fails with EINTR, however busy its other threads are. */
#include "check.h"
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/epoll.h>

static atomic_int waiters_left = 4;

static void unexpected(int sig)
{
	EQ(sig, 0);
}

static void *worker(void *arg)
{
	long id = (long)arg;
	if (id >= 4) {
		while (waiters_left) {
		}
		return arg;
	}
	int epoll = OK(epoll_create1(0));
	struct epoll_event event;
	sem_t never;
	sem_init(&never, 0, 0);
	for (long began = now_ms(); now_ms() - began < 120;) {
		struct timespec brief = { 0, 3000000 }, soon;
		clock_gettime(CLOCK_REALTIME, &soon);
		soon.tv_nsec += soon.tv_nsec < 997000000 ? 3000000 : 0;
		if (id == 0)
			EQ(nanosleep(&brief, NULL), 0);
		if (id == 1)
			EQ(poll(NULL, 0, 3), 0);
		if (id == 2)
			EQ(epoll_wait(epoll, &event, 1, 3), 0);
		if (id == 3)
			FAILS(sem_timedwait(&never, &soon), ETIMEDOUT);
	}
	waiters_left--;
	return arg;
}

int main(void)
{
	for (int sig = 1; sig <= SIGRTMAX; sig++) {
		struct sigaction old;
		if (sig == SIGKILL || sig == SIGSTOP || (sig > SIGSYS && sig < SIGRTMIN))
			continue;
		OK(sigaction(sig, NULL, &old));
		if (old.sa_handler != SIG_IGN)
			EQ(old.sa_handler, SIG_DFL);
		if (sig != SIGWINCH)
			on_signal(sig, unexpected, 0); /* a terminal may send that one */
	}
	run_threads(4 + cpus() + 1, worker);
}
