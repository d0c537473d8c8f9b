/* Usage: event_loop [hands-off]. A busy epoll loop, which perhaps wakes a worker for each event. */
#include "check.h"
#include <linux/futex.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

static void *loop(void *hands_off)
{
	struct epoll_event event = { .events = EPOLLIN };
	int set = OK(epoll_create1(0)), worker = 0;

	OK(epoll_ctl(set, EPOLL_CTL_ADD, OK(eventfd(1, 0)), &event));
	for (int i = 0; i < 2000; i++) {
		if (i % 100 == 0)
			sched_yield();
		EQ(epoll_wait(set, &event, 1, -1), 1);
		if (hands_off)
			OK(syscall(SYS_futex, &worker, FUTEX_WAKE_PRIVATE, 1));
	}
	return NULL;
}

int main(int argc, char **argv __attribute__((unused)))
{
	join(start(loop, argc > 1));
}
