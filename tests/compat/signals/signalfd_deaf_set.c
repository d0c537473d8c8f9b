/* A signal that a thread leaves pending for good does not make each of its waits read about all the
 * items of an epoll set, if none of them is the signalfd. */
#include "skip.h"
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

enum { WAITS = 200 };

static long reads_so_far(void)
{
	char text[512] = "";
	int file = open("/proc/self/io", O_RDONLY);

	need(file >= 0, "/proc/self/io");
	OK(read(file, text, sizeof(text) - 1));
	OK(close(file));
	return strtol(strstr(text, "syscr:") + strlen("syscr:"), NULL, 10);
}

static void *serve(void *unused)
{
	int set = OK(epoll_create1(0));
	struct epoll_event event = { .events = EPOLLIN };

	OK(epoll_ctl(set, EPOLL_CTL_ADD, OK(eventfd(1, 0)), &event));
	OK(raise(SIGPIPE));
	long before = reads_so_far();

	for (int i = 0; i < WAITS; i++)
		EQ(epoll_wait(set, &event, 1, -1), 1);
	CHECK(reads_so_far() - before, <, WAITS);
	return unused;
}

int main(void)
{
	const sigset_t wanted = mask(SIG_BLOCK, SIGPIPE);

	OK(signalfd(-1, &wanted, 0));
	join(start(serve, 0));
}
