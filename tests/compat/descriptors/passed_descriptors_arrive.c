/* Passed descriptors fill the table to its last slot, however they are received. A sender that
 * waits passes the files that it named when it began. */
#include "../io/files.h"

enum { LIMIT = 512, PASSED = 20 };
enum { PLAIN, MANY, WAIT_ALL, LOW_WATER, NO_WAIT, WAYS };

static int ends[2];

struct envelope {
	struct mmsghdr message;
	struct iovec byte;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(PASSED * sizeof(int))];
	char text[2];
};

static int *open_envelope(struct envelope *e, int count)
{
	*e = (struct envelope){ .byte = { e->text, sizeof(e->text) } };
	e->message.msg_hdr = (struct msghdr){ .msg_iov = &e->byte,
					      .msg_iovlen = 1,
					      .msg_control = e->control,
					      .msg_controllen = CMSG_SPACE(count * sizeof(int)) };
	struct cmsghdr *header = CMSG_FIRSTHDR(&e->message.msg_hdr);

	*header = (struct cmsghdr){ CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
	return (int *)CMSG_DATA(header);
}

static void send_copies(int fd, int count)
{
	struct envelope e;
	int *fds = open_envelope(&e, count);

	for (int i = 0; i < count; i++)
		fds[i] = fd;
	EQ(sendmsg(ends[1], &e.message.msg_hdr, 0), 2);
}

static void *receive_last(void *way)
{
	struct envelope e;
	int *fds = open_envelope(&e, PASSED);
	int flags = (long)way == WAIT_ALL ? MSG_WAITALL : (long)way == NO_WAIT ? MSG_DONTWAIT : 0;

	if ((long)way == MANY)
		EQ(recvmmsg(ends[0], &e.message, 1, 0, NULL), 1);
	else
		EQ(recvmsg(ends[0], &e.message.msg_hdr, flags), 2);
	EQ(e.message.msg_hdr.msg_flags & MSG_CTRUNC, 0);
	for (int i = 0; i < PASSED; i++)
		EQ(fds[i], LIMIT - PASSED + i);
	return NULL;
}

static void check_last_slots(long way)
{
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	if (way == LOW_WATER)
		set_option(ends[0], SO_RCVLOWAT, 2);
	while (OK(dup(2)) < LIMIT - PASSED - 1)
		continue;
	if (way == NO_WAIT)
		send_copies(2, PASSED);
	pthread_t receiver = start(receive_last, way);

	settle();
	if (way != NO_WAIT)
		send_copies(2, PASSED);
	join(receiver);
	OK(close_range(3, ~0U, 0));
}

static void *send_one(void *fd)
{
	send_copies((int)(long)fd, 1);
	return NULL;
}

static void check_waiting_sender(void)
{
	struct envelope e;
	int *received = open_envelope(&e, 1), passed[2];

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	OK(pipe(passed));
	put(passed[1], 'x');
	long ahead = fill(ends[1]);
	pthread_t sender = start_blocked(send_one, passed[0]);

	settle();
	OK(close(passed[0]));
	EQ(open("/dev/zero", O_RDONLY), passed[0]);
	drain(ends[0], ahead);
	join(sender);
	EQ(recvmsg(ends[0], &e.message.msg_hdr, 0), 2);
	EQ(get(*received), 'x');
}

int main(void)
{
	OK(close_range(3, ~0U, 0));
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ LIMIT, LIMIT }));
	activate();
	for (long way = 0; way < WAYS; way++)
		check_last_slots(way);
	check_waiting_sender();
}
