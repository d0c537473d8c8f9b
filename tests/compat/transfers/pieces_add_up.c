/* A blocking transfer that has to wait half way is still one call: in its packets, its timeout, its
 * notifications, its control data and its signals. */
#include "../io/files.h"

#include <linux/errqueue.h>
#include <linux/net_tstamp.h>
#include <netinet/tcp.h>
#include <sys/uio.h>

enum { PAGE = 4096, LARGE = 1 << 20, PARTS = 1000, PART = 100 };

static char *bytes;

static void *write_parts(void *fd)
{
	struct iovec parts[PARTS];

	for (long i = 0; i < PARTS; i++)
		parts[i] = (struct iovec){ bytes + i * PART, PART };
	return (void *)writev((int)(long)fd, parts, PARTS);
}

static void check_packets(void)
{
	char packet[PAGE];
	int ends[2];

	OK(pipe2(ends, O_DIRECT));
	pthread_t writer = start_blocked(write_parts, ends[1]);

	for (long left = (long)PARTS * PART; left > 0; left -= PAGE)
		EQ(read(ends[0], packet, PAGE), left < PAGE ? left : PAGE);
	EQ(join(writer), PARTS * PART);
}

static void check_parts_in_order(void)
{
	int ends[2];

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	set_option(ends[1], SO_SNDBUF, PAGE);
	pthread_t writer = start_blocked(write_parts, ends[1]);

	expect_pattern(ends[0], 0, (long)PARTS * PART);
	EQ(join(writer), PARTS * PART);
}

static void *write_all(void *fd)
{
	return (void *)write((int)(long)fd, bytes, LARGE);
}

/* The reader takes longer than the timeout in all, but never pauses for nearly that long. */
static void check_unix_timeout(void)
{
	enum { STEPS = 32, TIMEOUT_MS = 1000 };
	int ends[2];

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	set_option(ends[1], SO_SNDBUF, PAGE);
	set_timeout(ends[1], SO_SNDTIMEO, TIMEOUT_MS);
	pthread_t writer = start_blocked(write_all, ends[1]);

	for (int i = 0; i < STEPS; i++) {
		sleep_ms(TIMEOUT_MS / STEPS + 4);
		drain(ends[0], LARGE / STEPS);
	}
	EQ(join(writer), LARGE);
}

static void *receive_eight(void *fd)
{
	return (void *)recv((int)(long)fd, (char[8]){ 0 }, 8, MSG_WAITALL);
}

static void check_all_stops_at_mark(void)
{
	int ends[2];

	tcp_pair(ends);
	EQ(write(ends[1], "ab", 2), 2);
	EQ(poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, -1), 1);
	pthread_t reader = start_blocked(receive_eight, ends[0]);

	EQ(send(ends[1], "!", 1, MSG_OOB), 1);
	EQ(write(ends[1], "cdefghij", 8), 8);
	EQ(join(reader), 2);
}

static struct sock_extended_err next_report(int fd)
{
	_Alignas(struct cmsghdr) char control[256];
	struct msghdr message = { .msg_control = control, .msg_controllen = sizeof(control) };
	struct sock_extended_err report;

	EQ(poll(&(struct pollfd){ fd, 0, 0 }, 1, -1), 1);
	OK(recvmsg(fd, &message, MSG_ERRQUEUE));
	struct cmsghdr *header = CMSG_FIRSTHDR(&message);

	while (header->cmsg_level != SOL_IP)
		header = CMSG_NXTHDR(&message, header);
	memcpy(&report, CMSG_DATA(header), sizeof(report));
	return report;
}

static void *send_without_copy(void *fd)
{
	return (void *)send((int)(long)fd, bytes, LARGE, MSG_ZEROCOPY);
}

static void check_one_completion(void)
{
	int ends[2];

	tcp_pair(ends);
	set_option(ends[1], SO_ZEROCOPY, 1);
	pthread_t sender = start_blocked(send_without_copy, ends[1]);

	expect_pattern(ends[0], 0, LARGE);
	EQ(join(sender), LARGE);
	EQ(next_report(ends[1]).ee_data, 0);
	FAILS(recv(ends[1], NULL, 0, MSG_ERRQUEUE), EAGAIN);
}

static void check_one_timestamp(void)
{
	int ends[2];

	tcp_pair(ends);
	set_option(ends[1], SO_TIMESTAMPING,
		   SOF_TIMESTAMPING_TX_ACK | SOF_TIMESTAMPING_SOFTWARE | SOF_TIMESTAMPING_OPT_ID |
			   SOF_TIMESTAMPING_OPT_TSONLY);
	pthread_t writer = start_blocked(write_all, ends[1]);

	drain(ends[0], LARGE);
	EQ(join(writer), LARGE);
	EQ(next_report(ends[1]).ee_data, LARGE - 1);
}

union credentials {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(struct ucred))];
};

static void *send_as_another_user(void *fd)
{
	union credentials control = { .header = { CMSG_LEN(sizeof(struct ucred)), SOL_SOCKET,
						  SCM_CREDENTIALS } };
	struct msghdr message = { NULL, 0,	  &(struct iovec){ bytes, LARGE },
				  1,	&control, sizeof(control),
				  0 };

	memcpy(CMSG_DATA(&control.header), &(struct ucred){ getpid(), 1, 1 }, sizeof(struct ucred));
	return (void *)sendmsg((int)(long)fd, &message, 0);
}

static void check_credentials(void)
{
	int ends[2];

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	set_option(ends[0], SO_PASSCRED, 1);
	pthread_t sender = start_blocked(send_as_another_user, ends[1]);

	for (long have = 0; have < LARGE;) {
		char block[PAGE];
		union credentials control;
		struct msghdr message = { NULL, 0,	  &(struct iovec){ block, PAGE },
					  1,	&control, sizeof(control),
					  0 };
		struct ucred sent;

		have += CHECK(recvmsg(ends[0], &message, 0), >, 0);
		memcpy(&sent, CMSG_DATA(&control.header), sizeof(sent));
		EQ(sent.uid, 1);
	}
	EQ(join(sender), LARGE);
}

static void *read_eight(void *fd)
{
	return (void *)read((int)(long)fd, (char[8]){ 0 }, 8);
}

static void check_mark_set_through_duplicate(void)
{
	int ends[2];

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	set_option(OK(dup(ends[0])), SO_RCVLOWAT, 3);
	put(ends[1], 'a');
	pthread_t reader = start_blocked(read_eight, ends[0]);

	EQ(write(ends[1], "bc", 2), 2);
	EQ(join(reader), 3);
}

static void check_deferred_connect(void)
{
	struct sockaddr_in address;
	int fd = OK(socket(AF_INET, SOCK_STREAM, 0)), on = 1;

	OK(listen(bound_to_loopback(SOCK_STREAM, &address), 1));
	if (setsockopt(fd, SOL_TCP, TCP_FASTOPEN_CONNECT, &on, sizeof(on)))
		return; /* the machine has turned it off */
	OK(setsockopt(fd, SOL_TCP, TCP_FASTOPEN_NO_COOKIE, &on, sizeof(on)));
	OK(connect(fd, &address, sizeof(address)));
	EQ(send(fd, "", 0, 0), 0);
}

static void *write_and_find_signal(void *fd)
{
	sigset_t pending;

	mask(SIG_BLOCK, SIGPIPE);
	CHECK(CHECK(write_all(fd), >, 0), <, LARGE);
	OK(sigpending(&pending));
	return (void *)(long)sigismember(&pending, SIGPIPE);
}

static void check_pipe_broken_half_way(void)
{
	int ends[2];

	OK(pipe(ends));
	signal(SIGPIPE, SIG_IGN);
	pthread_t writer = start_blocked(write_and_find_signal, ends[1]);

	get(ends[0]);
	OK(close(ends[0]));
	EQ(join(writer), 1);
}

int main(void)
{
	activate();
	bytes = patterned(LARGE);
	check_packets();
	check_parts_in_order();
	check_unix_timeout();
	check_all_stops_at_mark();
	check_one_completion();
	check_one_timestamp();
	if (!geteuid())
		check_credentials();
	check_mark_set_through_duplicate();
	check_deferred_connect();
	check_pipe_broken_half_way();
}
