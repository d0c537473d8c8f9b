/* An edge-triggered epoll item reports a thread's unread signal once, and again only after another
 * signal or a change to the item. That hides no other item, and shows through nested sets. */
#include "check.h"
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/signalfd.h>

enum { EDGE = 1, LEVEL = 2, PIPE = 4, INNER = 8 };
static int signals, set;

static void put_item(int into, int operation, int fd, uint32_t events, int name)
{
	OK(epoll_ctl(into, operation, fd, &(struct epoll_event){ events, { .u64 = name } }));
}

static int reported(int from, int most, int timeout)
{
	struct epoll_event events[4];
	int names = 0;

	for (int count = OK(epoll_wait(from, events, most, timeout)); count--;)
		names |= (int)events[count].data.u64;
	return names;
}

static void expect_readable(int outer, int is_readable)
{
	struct pollfd file = { set, POLLIN, 0 };
	fd_set readable;

	FD_ZERO(&readable);
	FD_SET(set, &readable);
	EQ(select(set + 1, &readable, NULL, NULL, &(struct timeval){ 0, 0 }), is_readable);
	EQ(poll(&file, 1, 0), is_readable);
	EQ(file.revents, is_readable ? POLLIN : 0);
	EQ(reported(outer, 4, 0), is_readable ? INNER : 0);
}

static void *leave_unread(void *unused)
{
	int outer = OK(epoll_create1(0)), ends[2];
	struct signalfd_siginfo records[3];

	OK(pipe(ends));
	put_item(set, EPOLL_CTL_ADD, ends[0], EPOLLIN | EPOLLET, PIPE);
	OK(raise(SIGRTMIN));
	EQ(reported(set, 1, -1), EDGE);
	EQ(reported(set, 1, 0), 0);
	EQ(reported(set, 4, 5), 0);
	put(ends[1], 'p');
	EQ(reported(set, 1, -1), PIPE);
	put_item(set, EPOLL_CTL_MOD, signals, EPOLLIN | EPOLLET, EDGE);
	EQ(reported(set, 4, 0), EDGE);
	put_item(outer, EPOLL_CTL_ADD, set, EPOLLIN, INNER);
	OK(raise(SIGRTMIN));
	expect_readable(outer, 1);
	EQ(reported(set, 4, 0), EDGE);
	expect_readable(outer, 0);
	put_item(set, EPOLL_CTL_ADD, OK(dup(signals)), EPOLLIN, LEVEL);
	EQ(reported(set, 4, 0) & LEVEL, LEVEL);
	for (int i = 0; i < 3; i++)
		EQ(reported(set, 1, 0), LEVEL);
	expect_readable(outer, 1);
	EQ(read(signals, records, sizeof(records)), 2 * sizeof(*records));
	EQ(reported(set, 4, 0), 0);
	return unused;
}

int main(void)
{
	const sigset_t wanted = mask(SIG_BLOCK, SIGRTMIN);

	signals = OK(signalfd(-1, &wanted, 0));
	set = OK(epoll_create1(0));
	put_item(set, EPOLL_CTL_ADD, signals, EPOLLIN | EPOLLET, EDGE);
	join(start(leave_unread, 0));
}
