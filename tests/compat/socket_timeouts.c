/* SO_RCVTIMEO bounds read, recv and accept; SO_SNDTIMEO bounds send and connect. A transfer
 * that times out part-way reports the bytes it moved. */
#include "check.h"
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#define TIMES_OUT(call)                          \
	({                                       \
		long began = now_ms();           \
		FAILS(call, EAGAIN);             \
		CHECK(now_ms() - began, >=, 30); \
	})
static char big[1 << 20];

static int limited(int fd, int option)
{
	struct timeval limit = { 0, 50000 };
	OK(setsockopt(fd, SOL_SOCKET, option, &limit, sizeof limit));
	return fd;
}

static void *test(void *arg)
{
	struct sockaddr_in in = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	socklen_t size = sizeof in;
	int server = limited(OK(socket(AF_INET, SOCK_STREAM, 0)), SO_RCVTIMEO);
	OK(bind(server, (void *)&in, size));
	OK(getsockname(server, (void *)&in, &size));
	FAILS(connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&in, size), ECONNREFUSED);
	OK(listen(server, 1));
	TIMES_OUT(accept(server, NULL, NULL));
	int client = OK(socket(AF_INET, SOCK_STREAM, 0));
	OK(connect(client, (void *)&in, size));
	int peer;
	while ((peer = accept(server, NULL, NULL)) < 0)
		EQ(errno, EAGAIN);
	TIMES_OUT(recv(peer, big, 1, 0)); /* the limit is inherited from the listener */
	TIMES_OUT(read(dup(peer), big, 1));

	int pair[2], small = 8192;
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	put(pair[1], 'x');
	EQ(recv(limited(pair[0], SO_RCVTIMEO), big, 2, MSG_WAITALL), 1);
	OK(setsockopt(limited(pair[0], SO_SNDTIMEO), SOL_SOCKET, SO_SNDBUF, &small, sizeof small));
	long sent = OK(send(pair[0], big, sizeof big, 0));
	CHECK(sent, <, sizeof big);
	TIMES_OUT(write(pair[0], big, sizeof big));
	EQ(recv(pair[1], big, sizeof big, MSG_DONTWAIT), sent);

	struct sockaddr_un un = { .sun_family = AF_UNIX };
	server = OK(socket(AF_UNIX, SOCK_STREAM, 0));
	OK(bind(server, (void *)&un, sizeof un.sun_family)); /* the kernel picks a name */
	size = sizeof un;
	OK(getsockname(server, (void *)&un, &size));
	OK(listen(server, 0));
	OK(connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&un, size)); /* fills the backlog */
	TIMES_OUT(
		connect(limited(socket(AF_UNIX, SOCK_STREAM, 0), SO_SNDTIMEO), (void *)&un, size));
	return arg;
}

int main(void)
{
	join(start(test, 0));
}
