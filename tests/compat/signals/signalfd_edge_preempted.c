/* An edge-triggered item stays silent about a signal that it has reported, although the thread that
 * asks is preempted at any point of its calls. */
#include "check.h"
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

enum { SPAN_MS = 500 };
static atomic_bool is_over;

static void *want_turns(void *unused)
{
	while (!is_over)
		sched_yield();
	return unused;
}

static void *ask(void *unused)
{
	const sigset_t wanted = mask(SIG_BLOCK, SIGRTMIN);
	struct pollfd set = { OK(epoll_create1(0)), POLLIN, 0 };
	struct epoll_event event = { EPOLLIN | EPOLLET, { 0 } };

	OK(epoll_ctl(set.fd, EPOLL_CTL_ADD, OK(signalfd(-1, &wanted, 0)), &event));
	OK(raise(SIGRTMIN));
	EQ(epoll_wait(set.fd, &event, 1, -1), 1);
	for (long end = now_ms() + SPAN_MS; now_ms() < end;) {
		EQ(epoll_wait(set.fd, &event, 1, 0), 0);
		EQ(poll(&set, 1, 0), 0);
	}
	return unused;
}

int main(void)
{
	pthread_t rivals[4];

	for (int i = 0; i < 4; i++)
		rivals[i] = start(want_turns, 0);
	join(start(ask, 0));
	is_over = true;
	for (int i = 0; i < 4; i++)
		join(rivals[i]);
}
