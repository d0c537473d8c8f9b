/* A signal that was sent before some input is handled before any call shows that input, if the
 * caller is the main thread or the only one that accepts the signal. */
#include "check.h"
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>

enum { ROUNDS = 300 };
enum { BY_POLL, BY_SELECT, BY_EPOLL, BY_PEEK, BY_RECVMMSG, WAYS };
static volatile sig_atomic_t signals;
static int ends[2], set;

static void note(int sig)
{
	signals += sig == SIGINT;
}

static long await_input(int way)
{
	struct epoll_event event;
	fd_set readable;
	char byte;
	struct iovec piece = { &byte, 1 };
	struct mmsghdr message = { .msg_hdr = { .msg_iov = &piece, .msg_iovlen = 1 } };

	FD_ZERO(&readable);
	FD_SET(ends[0], &readable);
	switch (way) {
	case BY_POLL:
		return poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, -1);
	case BY_SELECT:
		return select(ends[0] + 1, &readable, NULL, NULL, NULL);
	case BY_EPOLL:
		return epoll_wait(set, &event, 1, -1);
	case BY_PEEK:
		return recv(ends[0], &byte, 1, MSG_PEEK);
	default:
		return recvmmsg(ends[0], &message, 1, MSG_PEEK, NULL);
	}
}

static void *serve(void *arg)
{
	mask(SIG_UNBLOCK, SIGINT);
	for (int i = 0; i < WAYS * ROUNDS; i++) {
		int before = signals;

		put(ends[0], 'r');
		while (await_input(i % WAYS) < 0)
			EQ(errno, EINTR);
		EQ(signals, before + 1);
		get(ends[0]);
	}
	mask(SIG_BLOCK, SIGINT);
	return arg;
}

int main(void)
{
	OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
	set = OK(epoll_create1(0));
	OK(epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){ .events = EPOLLIN }));
	on_signal(SIGINT, note, SA_RESTART);
	mask(SIG_BLOCK, SIGINT);
	pid_t client = OK(fork());

	for (int i = 0; !client && i < 2 * WAYS * ROUNDS; i++) {
		get(ends[1]);
		OK(kill(getppid(), SIGINT));
		put(ends[1], 'q');
	}
	if (!client)
		_exit(0);
	join(start(serve, 0));
	serve(NULL);
	EQ(reap(client), 0);
}
