/* When poll says that a socket has input, its only reader gets some without waiting. The last
 * answer has the hang-up too. */
#include "check.h"
#include <poll.h>
#include <sys/socket.h>

enum { PAIRS = 8, BYTES = 5000 };

static void *writer(void *fd)
{
	for (int i = 0; i < BYTES; i++) {
		put((int)(long)fd, (char)i);
		if (i % 3 == 0)
			usleep(i % 20);
	}
	sleep_ms(5);
	OK(close((int)(long)fd));
	return NULL;
}

static void *reader(void *arg)
{
	int ends[2];
	char bytes[7];

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	pthread_t t = start(writer, ends[1]);
	struct pollfd input = { ends[0], POLLIN | POLLRDHUP, 0 };

	for (long count = 0, got = 1; got; count += got) {
		EQ(poll(&input, 1, -1), 1);
		EQ(input.revents & ~(POLLRDHUP | POLLHUP), POLLIN);
		got = OK(recv(ends[0], bytes, sizeof(bytes), MSG_DONTWAIT));
		EQ(got ? bytes[0] : count, got ? (char)count : BYTES);
	}
	EQ(input.revents, POLLIN | POLLRDHUP | POLLHUP);
	join(t);
	return arg;
}

int main(void)
{
	run_threads(PAIRS, reader);
}
