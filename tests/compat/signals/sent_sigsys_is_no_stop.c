/* A SIGSYS from another process fails no wait of a thread that blocks it. A stop still does. */
#include "pester.h"
#include <stdatomic.h>
#include <sys/epoll.h>

enum { WAITS = 50 };
static atomic_int has_failed;

static long await_nothing(int timeout)
{
	int set = OK(epoll_create1(0)),
	    result = epoll_wait(set, &(struct epoll_event){ 0 }, 1, timeout);

	result = result < 0 ? -errno : result;
	OK(close(set));
	return result;
}

static void *wait_briefly(void *unused)
{
	for (int i = 0; i < WAITS; i++)
		EQ(await_nothing(2), 0);
	return unused;
}

static void *await_stop(void *unused)
{
	EQ(await_nothing(-1), -EINTR);
	has_failed = 1;
	return unused;
}

static void stop_briefly(void)
{
	pid_t parent = getpid(), child = OK(fork());

	if (!child) {
		OK(kill(parent, SIGSTOP));
		sleep_ms(10);
		_exit(kill(parent, SIGCONT));
	}
	EQ(reap(child), 0);
}

int main(void)
{
	on_signal(SIGSYS, SIG_IGN, 0);
	mask(SIG_BLOCK, SIGSYS);
	pid_t sender = start_pestering(SIGSYS);

	join(start(wait_briefly, 0));
	stop_pestering(sender);
	pthread_t waiter = start(await_stop, 0);

	while (!has_failed)
		stop_briefly();
	join(waiter);
}
