/* A signal for this thread makes an epoll set that holds a signalfd ready, for ppoll and select
 * too. Programs that embed sd-event's or libwayland's loop in GLib's or Qt's wait that way. */
#include "skip.h"
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/signalfd.h>

enum { ROUNDS = 400, PATIENCE = 1 };
static int go[2];

static void *sender(void *target)
{
	for (;;)
		get(go[0]), usleep(500), EQ(pthread_kill((pthread_t)target, SIGUSR1), 0);
}

static void await_signals(long with_select)
{
	struct signalfd_siginfo info;
	struct epoll_event event = { .events = EPOLLIN };
	sigset_t set = mask(SIG_BLOCK, SIGUSR1);
	int fd = OK(signalfd(-1, &set, SFD_NONBLOCK)), inner = OK(epoll_create1(0));
	OK(epoll_ctl(inner, EPOLL_CTL_ADD, fd, &event));
	OK(pipe(go));
	start(sender, (long)pthread_self());
	for (int i = 0; i < ROUNDS; i++) {
		fd_set readable;
		FD_ZERO(&readable);
		FD_SET(inner, &readable);
		put(go[1], 'g');
		if (with_select)
			EQ(select(inner + 1, &readable, NULL, NULL,
				  &(struct timeval){ PATIENCE, 0 }),
			   1);
		else
			EQ(ppoll(&(struct pollfd){ inner, POLLIN, 0 }, 1,
				 &(struct timespec){ PATIENCE, 0 }, NULL),
			   1);
		EQ(epoll_wait(inner, &event, 1, 0), 1);
		EQ(read(fd, &info, sizeof info), sizeof info);
	}
}

int main(void)
{
	return fails_apart("ppoll", await_signals, 0) | fails_apart("select", await_signals, 1);
}
