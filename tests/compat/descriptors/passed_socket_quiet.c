/* Once a process has passed a socket on and closed it, traffic on that socket no longer wakes it.
 * A front process that reads a greeting and hands the connection to a worker then stays idle. */
#include "check.h"
#include <sys/resource.h>
#include <sys/socket.h>

enum { PACKETS = 300 };

/* Sends `fd`, or receives a descriptor if that is -1. */
static int pass(int channel, int fd)
{
	union {
		struct cmsghdr head;
		char room[CMSG_SPACE(sizeof(int))];
	} control = { { .cmsg_len = CMSG_LEN(sizeof fd),
			.cmsg_level = SOL_SOCKET,
			.cmsg_type = SCM_RIGHTS } };
	char byte = 0;
	struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof control };
	memcpy(CMSG_DATA(&control.head), &fd, sizeof fd);
	EQ(fd < 0 ? recvmsg(channel, &message, 0) : sendmsg(channel, &message, 0), 1);
	memcpy(&fd, CMSG_DATA(&control.head), sizeof fd);
	return fd;
}

static void *greet(void *fd)
{
	return (void *)(long)get((long)fd);
}

static long sleeps(void)
{
	struct rusage usage;
	OK(getrusage(RUSAGE_SELF, &usage));
	return usage.ru_nvcsw;
}

int main(void)
{
	int channel[2], connection[2];
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, channel));
	pid_t worker = OK(fork());
	if (worker == 0) {
		close(channel[0]);
		int served = pass(channel[1], -1), client = pass(channel[1], -1);
		get(channel[1]);
		for (int i = 0; i < PACKETS; i++)
			put(client, 'p'), usleep(200), get(served);
		_exit(0);
	}
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, connection));
	pthread_t t = start(greet, connection[0]);
	sleep_ms(50);
	put(connection[1], 'h');
	EQ(join(t), 'h');
	for (int i = 0; i < 2; i++)
		OK(close(pass(channel[0], connection[i])));
	long before = sleeps();
	put(channel[0], 'g');
	EQ(reap(worker), 0);
	long wakeups = sleeps() - before;
	CHECK(wakeups, <, PACKETS / 6);
}
