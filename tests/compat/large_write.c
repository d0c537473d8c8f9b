/* A blocking write or writev to a pipe or stream socket returns only when all of it is
 * written, and MSG_WAITALL only when all of it is read. */
#include "check.h"
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum { SIZE = 1 << 20 };
static char sent[SIZE], received[SIZE];

static void *writer(void *arg)
{
	int fd = (long)arg;
	struct iovec parts[] = { { sent, 70001 }, { sent, 0 }, { sent + 70001, SIZE - 70001 } };
	EQ(write(fd, sent, SIZE), SIZE);
	EQ(writev(fd, parts, 3), SIZE);
	EQ(parts[0].iov_len, 70001); /* the caller's vector is not advanced */
	EQ(parts[2].iov_base, sent + 70001);
	OK(close(fd));
	return arg;
}

static void transfer(int from, int to, int is_socket)
{
	int buffer = 65536;
	if (is_socket)
		OK(setsockopt(to, SOL_SOCKET, SO_SNDBUF, &buffer, sizeof buffer));
	pthread_t t = start(writer, to);
	sleep_ms(20);
	for (int round = 0; round < 2; round++) {
		memset(received, 0, SIZE);
		if (is_socket)
			EQ(recv(from, received, SIZE, MSG_WAITALL), SIZE);
		else
			for (long n = 0; n < SIZE;)
				n += CHECK(read(from, received + n, SIZE - n), >, 0);
		EQ(memcmp(received, sent, SIZE), 0);
	}
	EQ(read(from, received, 1), 0);
	join(t);
}

static void *test(void *arg)
{
	int ends[2];
	OK(pipe(ends));
	transfer(ends[0], ends[1], 0);
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	transfer(ends[0], ends[1], 1);

	struct sockaddr_in in = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	socklen_t size = sizeof in;
	int server = OK(socket(AF_INET, SOCK_STREAM, 0)),
	    client = OK(socket(AF_INET, SOCK_STREAM, 0));
	OK(bind(server, (void *)&in, size));
	OK(getsockname(server, (void *)&in, &size));
	OK(listen(server, 1));
	OK(connect(client, (void *)&in, size));
	transfer(OK(accept(server, NULL, NULL)), client, 1);
	return arg;
}

int main(void)
{
	for (int i = 0; i < SIZE; i++)
		sent[i] = i % 251;
	join(start(test, 0));
}
