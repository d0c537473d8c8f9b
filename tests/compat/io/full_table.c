/* Every call that makes a descriptor gets the lowest free number, up to the very last. Waits work
 * while the table is full, and are cheap again once it is not. */
#include "files.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/timerfd.h>

enum { LIMIT = 256, MAKERS = 10, CROWD = 100, LARGE = 300000 };

static int ends[2], epoll, terminal, file;

static int pass_to_self(void)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} rights = { .room = { 0 } };
	struct iovec byte = { &(char){ 0 }, 1 };
	struct msghdr message = { NULL, 0, &byte, 1, &rights, sizeof(rights), 0 };
	int fd;

	rights.header = (struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
	EQ(sendmsg(ends[0], &message, 0), 1);
	EQ(recvmsg(ends[1], &message, MSG_CMSG_CLOEXEC), 1);
	memcpy(&fd, CMSG_DATA(&rights.header), sizeof(fd));
	errno = EMFILE;
	return message.msg_flags & MSG_CTRUNC ? -1 : fd;
}

static int make(int how)
{
	int pair[2];

	switch (how) {
	case 0:
		return open("/dev/null", O_RDONLY | O_CLOEXEC);
	case 1:
		return socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	case 2:
		return fcntl(0, F_DUPFD_CLOEXEC, 0);
	case 3:
		return eventfd(0, EFD_CLOEXEC);
	case 4:
		return epoll_create1(EPOLL_CLOEXEC);
	case 5:
		return timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	case 6:
		return memfd_create("file", MFD_CLOEXEC);
	case 7:
		return pass_to_self();
	case 8:
		return ioctl(terminal, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	default:
		if (pipe2(pair, O_CLOEXEC))
			return make(0);
		EQ(pair[1], pair[0] + 1);
		OK(close(pair[1]));
		return pair[0];
	}
}

static void *wait_in_turn(void *how)
{
	struct epoll_event event;
	fd_set set;

	FD_ZERO(&set);
	FD_SET(ends[0], &set);
	if ((long)how == 1)
		EQ(poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, -1), 1);
	else if ((long)how == 2)
		EQ(select(ends[0] + 1, &set, NULL, NULL, NULL), 1);
	else if ((long)how == 3)
		EQ(epoll_wait(epoll, &event, 1, -1), 1);
	return get_one((void *)(long)ends[0]);
}

static void *write_large(void *bytes)
{
	return (void *)write(ends[1], bytes, LARGE);
}

static void check_waits(long how)
{
	char *bytes = patterned(LARGE);
	pthread_t thread = start(wait_in_turn, how);

	settle();
	put(ends[1], 'x');
	EQ(join(thread), 'x');
	EQ(poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, 10), 0);
	thread = start(write_large, (long)bytes);
	expect_pattern(ends[0], 0, LARGE);
	EQ(join(thread), LARGE);
	OK(fsync(file));
	free(bytes);
}

static void check_crowd_is_cheap(void)
{
	pthread_t readers[CROWD];

	for (int i = 0; i < CROWD; i++)
		readers[i] = start(get_one, ends[0]);
	settle();
	check_few_kernel_threads();
	for (int i = 0; i < CROWD; i++)
		put(ends[1], 'x');
	for (int i = 0; i < CROWD; i++)
		EQ(join(readers[i]), 'x');
}

int main(void)
{
	OK(close_range(3, ~0U, 0));
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ LIMIT, LIMIT }));
	activate();
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	epoll = OK(epoll_create1(0));
	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){ .events = EPOLLIN }));
	terminal = OK(posix_openpt(O_RDWR | O_NOCTTY));
	OK(unlockpt(terminal));
	file = patterned_file(1);
	for (int how = 0; how < MAKERS; how++) {
		pthread_t earlier = start_blocked(wait_in_turn, how % 4);

		for (int fd = file + 1; fd < LIMIT; fd++) {
			EQ(make(how), fd);
			EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
		}
		FAILS(make(how), EMFILE);
		put(ends[1], 'x');
		EQ(join(earlier), 'x');
		check_waits(how % 4);
		for (int fd = file + 1; fd < LIMIT; fd++)
			OK(close(fd));
		check_crowd_is_cheap();
	}
}
