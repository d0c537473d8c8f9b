/* One file can be in any number of epoll sets, however many of them threads have waited on.
 * Servers with an event loop on each thread put one listener or shutdown eventfd into them all. */
#include "check.h"
#include <sys/epoll.h>
#include <sys/eventfd.h>

enum { THREADS = 700 };
static pthread_barrier_t everyone;
static int stop;

static void *loop(void *arg)
{
	struct epoll_event event = { .events = EPOLLIN };
	int set = OK(epoll_create1(0));
	EQ(epoll_wait(set, &event, 1, 1), 0);
	OK(epoll_ctl(set, EPOLL_CTL_ADD, stop, &event));
	if (pthread_barrier_wait(&everyone))
		OK(eventfd_write(stop, 1));
	EQ(epoll_wait(set, &event, 1, -1), 1);
	return arg;
}

int main(void)
{
	if (sysconf(_SC_OPEN_MAX) < THREADS + 50)
		return puts("too few descriptors"), 77;
	stop = OK(eventfd(0, 0));
	pthread_barrier_init(&everyone, NULL, THREADS);
	run_threads(THREADS, loop);
}
