/* transfers.c - scenarios in which every byte must arrive once, and in order. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "stress.h"

enum { LARGEST_CHUNK = 40000, MOST_READERS = 8, BLOCK = 4096, BLOCKS = 16 };

struct end {
	struct random random;
	int fd;
	bool is_socket;
	long total;
	_Atomic bool done;
};

static char byte_at(long offset)
{
	return (char)(offset * 131 + offset / 251);
}

static void connect_over_tcp(int ends[2])
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr = { htonl(INADDR_LOOPBACK) } };
	socklen_t size = sizeof(address);
	int listener = WITH_ROOM(socket(AF_INET, SOCK_STREAM, 0));

	REQUIRE(!bind(listener, (struct sockaddr *)&address, size) && !listen(listener, 1));
	REQUIRE(!getsockname(listener, (struct sockaddr *)&address, &size));
	ends[1] = WITH_ROOM(socket(AF_INET, SOCK_STREAM, 0));
	REQUIRE(!connect(ends[1], (struct sockaddr *)&address, size));
	ends[0] = WITH_ROOM(accept(listener, NULL, NULL));
	REQUIRE(!close(listener));
}

static void await_somehow(struct end *end, short events)
{
	int timeout = random_below(&end->random, 3) - 1, fd = end->fd, result;
	fd_set set;

	FD_ZERO(&set);
	FD_SET(fd, &set);
	if (random_below(&end->random, 3) == 0) {
		int epoll = WITH_ROOM(epoll_create1(0));
		struct epoll_event event = { .events = events };

		REQUIRE(!epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
		result = epoll_wait(epoll, &event, 1, timeout);
		REQUIRE(result >= 0 || errno == EINTR);
		close(epoll);
		return;
	}
	if (random_below(&end->random, 2))
		result = poll(&(struct pollfd){ fd, events, 0 }, 1, timeout);
	else
		result = select(fd + 1, events == POLLIN ? &set : NULL,
				events == POLLOUT ? &set : NULL, NULL, NULL);
	REQUIRE(result >= 0 || errno == EINTR);
}

static long transfer_somehow(struct end *end, bool reading, char *buffer, size_t size)
{
	struct iovec halves[2] = { { buffer, size / 2 }, { buffer + size / 2, size - size / 2 } };
	struct msghdr message = { .msg_iov = halves, .msg_iovlen = 2 };
	int flags = random_below(&end->random, 2) ? MSG_DONTWAIT : 0, fd = end->fd;

	if (reading && !flags && random_below(&end->random, 2))
		flags = MSG_WAITALL;
	switch (random_below(&end->random, end->is_socket ? 4 : 2)) {
	case 0:
		return reading ? read(fd, buffer, size) : write(fd, buffer, size);
	case 1:
		return reading ? readv(fd, halves, 2) : writev(fd, halves, 2);
	case 2:
		return reading ? recv(fd, buffer, size, flags) : send(fd, buffer, size, flags);
	default:
		return reading ? recvmsg(fd, &message, flags) : sendmsg(fd, &message, flags);
	}
}

static void move_stream(struct end *end, bool reading)
{
	char buffer[LARGEST_CHUNK] = { 0 };

	for (long offset = 0; offset < end->total;) {
		long size = 1 + random_below(&end->random,
					     random_below(&end->random, 2) ? 2000 : LARGEST_CHUNK);

		size = size < end->total - offset ? size : end->total - offset;
		for (long i = 0; i < size && !reading; i++)
			buffer[i] = byte_at(offset + i);
		long moved = transfer_somehow(end, reading, buffer, size);

		REQUIRE(moved > 0 || (moved < 0 && (errno == EINTR || errno == EAGAIN)));
		if (moved < 0 && errno == EAGAIN)
			await_somehow(end, reading ? POLLIN : POLLOUT);
		for (long i = 0; i < moved; i++, offset++)
			REQUIRE(buffer[i] == byte_at(offset));
		dawdle(&end->random);
	}
	end->done = true;
}

static void *read_stream(void *end)
{
	move_stream(end, true);
	return NULL;
}

static void *write_stream(void *end)
{
	move_stream(end, false);
	return NULL;
}

static bool open_stream(struct random *random, int fds[2])
{
	int kind = random_below(random, 3);

	if (kind == 0)
		WITH_ROOM(pipe(fds));
	else if (kind == 1)
		WITH_ROOM(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
	else
		connect_over_tcp(fds);
	for (int i = 0; i < 2; i++) {
		if (random_below(random, 4) == 0)
			fcntl(fds[i], F_SETFL, O_NONBLOCK);
		if (kind && random_below(random, 4) == 0)
			setsockopt(fds[i], SOL_SOCKET, i ? SO_SNDTIMEO : SO_RCVTIMEO,
				   &(struct timeval){ 0, 1000 }, sizeof(struct timeval));
	}
	return kind;
}

void scenario_stream(struct random *random)
{
	int fds[2];
	bool is_socket = open_stream(random, fds), pester = random_below(random, 2);
	long total = 1 + random_below(random, 2000000);
	struct end reader = { random_split(random), fds[0], is_socket, total, false };
	struct end writer = { random_split(random), fds[1], is_socket, total, false };
	pthread_t threads[2] = { start(read_stream, &reader), start(write_stream, &writer) };
	char extra;

	/* Only for a while, or the signals would hide a lost wake-up. */
	for (int i = 0; pester && i < 100 && !reader.done; i++) {
		pthread_kill(threads[random_below(random, 2)], NUISANCE_SIGNAL);
		usleep(random_below(random, 100));
	}
	join(threads[0]);
	join(threads[1]);
	fcntl(fds[0], F_SETFL, O_NONBLOCK);
	REQUIRE(read(fds[0], &extra, 1) < 0 && errno == EAGAIN);
	REQUIRE(!close(fds[0]) && !close(fds[1]));
}

static void *sum_until_zero(void *fd)
{
	long sum = 0;

	for (unsigned char value = 1; value; sum += value)
		REQUIRE(read((int)(long)fd, &value, 1) == 1);
	return (void *)sum;
}

void scenario_shared_pipe(struct random *random)
{
	int fds[2], readers = 2 + random_below(random, MOST_READERS - 1);
	pthread_t threads[MOST_READERS];
	bool is_pipe = random_below(random, 2);
	long sum = 0;

	WITH_ROOM(is_pipe ? pipe(fds) : socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
	for (int i = 0; i < readers; i++)
		threads[i] = start(sum_until_zero, (void *)(long)fds[0]);
	for (int i = 0; i < 300; i++) {
		unsigned char value = 1 + random_below(random, 255);

		sum += value;
		REQUIRE(write(fds[1], &value, 1) == 1);
		dawdle(random);
	}
	/* One write must wake them all. */
	REQUIRE(write(fds[1], (char[MOST_READERS]){ 0 }, readers) == readers);
	for (int i = 0; i < readers; i++)
		sum -= (long)join(threads[i]);
	REQUIRE(!sum && !close(fds[0]) && !close(fds[1]));
}

static void *receive_both(void *fd)
{
	char both[2];

	REQUIRE(recv((int)(long)fd, both, 2, MSG_WAITALL) == 2 && !memcmp(both, "ab", 2));
	return NULL;
}

/* Once the first byte is gone the reader is in its call, which keeps the socket through a close. */
void scenario_close(struct random *random)
{
	for (int turn = 0; turn < 20; turn++) {
		int fds[2];

		WITH_ROOM(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
		REQUIRE(write(fds[1], "a", 1) == 1);
		pthread_t reader = start(receive_both, (void *)(long)fds[0]);

		while (poll(&(struct pollfd){ fds[0], POLLIN, 0 }, 1, 0))
			dawdle(random);
		REQUIRE(!close(fds[0]));
		dawdle(random);
		REQUIRE(write(fds[1], "b", 1) == 1);
		join(reader);
		REQUIRE(!close(fds[1]));
	}
}

void scenario_file(struct random *random)
{
	int fd = open_scratch_file();
	char block[BLOCK], expected[BLOCKS] = { 0 };

	REQUIRE(!ftruncate(fd, (off_t)BLOCK * BLOCKS));
	for (int turn = 0; turn < 40; turn++) {
		int at = random_below(random, BLOCKS);

		REQUIRE(pread(fd, block, BLOCK, (off_t)at * BLOCK) == BLOCK);
		REQUIRE(block[0] == expected[at] && block[BLOCK - 1] == expected[at]);
		expected[at] = (char)random_next(random);
		REQUIRE(pwrite(fd, memset(block, expected[at], BLOCK), BLOCK, (off_t)at * BLOCK) ==
			BLOCK);
		if (random_below(random, 20) == 0)
			REQUIRE(!fdatasync(fd) && !posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
	}
	REQUIRE(!close(fd));
}
