/* A thread waits in poll or select on many descriptors, and answers whichever is ready. Another
 * thread makes one ready at a time. The figure is the time for a round trip. */
#include "bench.h"
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/select.h>

static int count, events[FD_SETSIZE], answers;

static void answer(int fd)
{
	OK(eventfd_read(fd, &(eventfd_t){ 0 }));
	OK(eventfd_write(answers, 1));
}

static void *poll_loop(void *arg)
{
	static struct pollfd set[FD_SETSIZE];
	for (int i = 0; i < count; i++)
		set[i] = (struct pollfd){ events[i], POLLIN, 0 };
	for (;;) {
		EQ(poll(set, count, -1), 1);
		for (int i = 0; i < count; i++)
			if (set[i].revents)
				answer(events[i]);
	}
	return arg;
}

static void *select_loop(void *arg)
{
	fd_set all;
	FD_ZERO(&all);
	for (int i = 0; i < count; i++)
		FD_SET(CHECK(events[i], <, FD_SETSIZE), &all);
	for (;;) {
		fd_set ready = all;
		EQ(select(events[count - 1] + 1, &ready, NULL, NULL, NULL), 1);
		for (int i = 0; i < count; i++)
			if (FD_ISSET(events[i], &ready))
				answer(events[i]);
	}
	return arg;
}

static void ask_next(void)
{
	static unsigned next;
	OK(eventfd_write(events[next++ * 7 % count], 1));
	OK(eventfd_read(answers, &(eventfd_t){ 0 }));
}

static double round_trips(int descriptors, void *(*loop)(void *))
{
	answers = OK(eventfd(0, 0));
	for (count = 0; count < descriptors; count++)
		events[count] = OK(eventfd(0, 0));
	start(loop, 0);
	return time_step(ask_next);
}

static double with_poll(long descriptors)
{
	return round_trips(descriptors, poll_loop);
}
static double with_select(long descriptors)
{
	return round_trips(descriptors, select_loop);
}

const struct workload polling_workloads[] = {
	{ "poll_64", "us", with_poll, 64 },
	{ "poll_1000", "us", with_poll, 1000 },
	{ "select_1000", "us", with_select, 1000 },
	{ 0 },
};
