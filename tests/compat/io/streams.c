/* Transfers that take many steps: passed descriptors, errors half way, sendfile and splice. */
#include "files.h"

#include <sys/sendfile.h>

enum { LARGE = 2000000, PIPED = 1 << 20 };

static char *bytes;
static int file, passed[2], piped[2];

union rights {
	struct cmsghdr header;
	char room[CMSG_SPACE(2 * sizeof(int))];
};

static void *send_with_descriptor(void *fd)
{
	union rights rights = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec parts[] = { { bytes, 10 }, { NULL, 0 }, { bytes + 10, LARGE - 10 } };
	struct msghdr message = { NULL, 0, parts, 3, &rights, CMSG_SPACE(sizeof(int)), 0 };

	memcpy(CMSG_DATA(&rights.header), &passed[0], sizeof(int));
	return (void *)sendmsg((int)(long)fd, &message, 0);
}

static void check_passing(void)
{
	int ends[2], copy = -1;

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, passed));
	pthread_t reader = start_blocked(get_one, passed[0]);

	put(passed[1], 'x');
	join(reader);
	pthread_t writer = start_blocked(send_with_descriptor, ends[1]);

	for (long have = 0; have < LARGE;) {
		static char block[50000];
		union rights rights;
		struct iovec room = { block, sizeof(block) };
		struct msghdr message = { NULL, 0, &room, 1, &rights, sizeof(rights), 0 };
		long got = CHECK(recvmsg(ends[0], &message, 0), >, 0);

		EQ(memcmp(block, bytes + have, got), 0);
		EQ(message.msg_controllen, have ? 0 : CMSG_SPACE(sizeof(int)));
		if (!have)
			memcpy(&copy, CMSG_DATA(&rights.header), sizeof(copy));
		have += got;
	}
	EQ(join(writer), LARGE);
	OK(fcntl(copy, F_SETFL, O_NONBLOCK));
	FAILS(read(passed[0], &(char){ 0 }, 1), EAGAIN);
}

static void *write_all(void *fd)
{
	return (void *)write((int)(long)fd, bytes, LARGE);
}

static void *receive_all(void *fd)
{
	return (void *)recv((int)(long)fd, (char[8]){ 0 }, 8, MSG_WAITALL);
}

static void *send_file(void *fd)
{
	return (void *)sendfile((int)(long)fd, file, NULL, 2L * LARGE);
}

/* The call returns its count, and the next one gets the error. */
static void check_reset_half_way(void *(*transfer)(void *))
{
	int ends[2];

	tcp_pair(ends);
	put(ends[0], 'x');
	OK(lseek(file, 0, SEEK_SET));
	pthread_t thread = start_blocked(transfer, ends[1]);

	reset_connection(ends[0]);
	CHECK(CHECK(join(thread), >, 0), <, LARGE);
	FAILS(write(ends[1], "x", 1), ECONNRESET);
}

static void check_sendfile(void)
{
	int ends[2];

	tcp_pair(ends);
	OK(lseek(file, 0, SEEK_SET));
	pthread_t sender = start_blocked(send_file, ends[1]);

	for (long at = 0; at < LARGE; at += 1000) {
		EQ(fcntl(ends[1], F_GETFL), O_RDWR);
		expect_pattern(ends[0], at, at + 1000);
	}
	EQ(join(sender), LARGE);
	EQ(lseek(file, 0, SEEK_CUR), LARGE);
	OK(lseek(file, 0, SEEK_SET));
	sender = start_blocked(send_file, ends[1]);
	EQ(pthread_kill(sender, SIGUSR1), 0);
	long sent = CHECK(join(sender), <, LARGE);

	EQ(lseek(file, 0, SEEK_CUR), sent);
	expect_pattern(ends[0], 0, sent);
}

static void *splice_out(void *fd)
{
	return (void *)splice(piped[0], NULL, (int)(long)fd, NULL, LARGE, 0);
}

static void check_splice(void)
{
	int ends[2];

	tcp_pair(ends);
	OK(pipe(piped));
	FAILS(splice(ends[0], NULL, ends[1], NULL, 1, 0), EINVAL);
	FAILS(splice(piped[0], &(loff_t){ 0 }, ends[1], NULL, 1, 0), ESPIPE);
	FAILS(splice(piped[1], NULL, ends[1], NULL, 1, 0), EBADF);
	FAILS(splice(piped[0], NULL, ends[1], NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
	set_timeout(ends[0], SO_RCVTIMEO, 20);
	FAILS(splice(ends[0], NULL, piped[1], NULL, 1, 0), EAGAIN);
	set_timeout(ends[0], SO_RCVTIMEO, 0);
	OK(fcntl(piped[1], F_SETPIPE_SZ, PIPED));
	EQ(splice(file, &(loff_t){ 0 }, piped[1], NULL, PIPED, 0), PIPED);
	pthread_t sender = start_blocked(splice_out, ends[1]);

	expect_pattern(ends[0], 0, PIPED);
	EQ(join(sender), PIPED);
	sender = start_blocked(splice_out, ends[1]);
	OK(close(piped[1]));
	EQ(join(sender), 0);
}

int main(void)
{
	activate();
	on_signal(SIGUSR1, ignore_signal, SA_RESTART);
	bytes = patterned(LARGE);
	file = patterned_file(LARGE);
	check_passing();
	check_reset_half_way(write_all);
	check_reset_half_way(receive_all);
	check_sendfile();
	check_splice();
}
