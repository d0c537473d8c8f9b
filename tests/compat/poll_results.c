/* poll, select and epoll_wait honour zero, finite and infinite timeouts, report hang-ups and
 * bad descriptors, and epoll notices a descriptor that is added while it waits. */
#include "check.h"
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#define TIMES_OUT(call)                          \
	({                                       \
		long began = now_ms();           \
		EQ(call, 0);                     \
		CHECK(now_ms() - began, >=, 20); \
	})
static int ends[2], epoll;

static void *late_writer(void *add_to_epoll)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET, .data.u64 = 77 };
	sleep_ms(20);
	put(ends[1], 'x');
	if (add_to_epoll)
		OK(epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event));
	return NULL;
}

static void *test(void *arg)
{
	OK(pipe(ends));
	epoll = OK(epoll_create1(0));
	struct pollfd p[] = { { ends[0], POLLRDNORM, 0 },
			      { -1, POLLIN, 0 },
			      { ends[0], POLLIN, 0 } };
	struct epoll_event event;
	struct timeval limit = { 0, 20000 };
	fd_set set;
	FD_ZERO(&set);
	FD_SET(ends[0], &set);
	EQ(poll(p, 3, 0), 0);
	TIMES_OUT(poll(p, 3, 20));
	TIMES_OUT(poll(NULL, 0, 20));
	TIMES_OUT(epoll_wait(epoll, &event, 1, 20));
	TIMES_OUT(select(ends[0] + 1, &set, NULL, NULL, &limit));
	EQ(FD_ISSET(ends[0], &set), 0);
	EQ(limit.tv_usec, 0);

	pthread_t t = start(late_writer, 0);
	EQ(poll(p, 3, -5), 2);
	EQ(p[0].revents, POLLRDNORM), EQ(p[1].revents, 0), EQ(p[2].revents, POLLIN);
	join(t);
	for (int i = 0; i < 4; i++)
		EQ(poll(p, 1, 0), 1);
	get(ends[0]);

	t = start(late_writer, 1);
	EQ(epoll_wait(epoll, &event, 1, -1), 1);
	EQ(event.data.u64, 77);
	join(t);
	EQ(epoll_wait(epoll, &event, 1, 5), 0); /* the edge is reported once */
	get(ends[0]);

	OK(close(ends[1]));
	EQ(poll(p, 1, -1), 1), EQ(p[0].revents, POLLHUP);
	OK(close(ends[0]));
	EQ(poll(p, 1, -1), 1), EQ(p[0].revents, POLLNVAL);
	FD_SET(ends[0], &set);
	FAILS(select(ends[0] + 1, &set, NULL, NULL, NULL), EBADF);
	return arg;
}

int main(void)
{
	join(start(test, 0));
}
