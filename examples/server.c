/* server.c - an ordinary HTTP server: plain pthreads, blocking calls, a thread per connection.
 * It knows nothing of weft.
 *
 * Usage: server [PORT]. Listens on 127.0.0.1, on a free port by default, and prints its address.
 * Answers every GET with the number of requests so far on that connection. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { REQUEST_BYTES = 2048, STACK_BYTES = 256 * 1024, BACKLOG = 4096, PAUSE_US = 100000 };

struct connection {
	int fd;
	size_t buffered;
	char buffer[REQUEST_BYTES];
};

/* Reads one request and drops it. False at the end of the stream, or if the request is too long. */
static bool receive_request(struct connection *c)
{
	const char *end;

	while (!(end = memmem(c->buffer, c->buffered, "\r\n\r\n", 4))) {
		ssize_t got = read(c->fd, c->buffer + c->buffered, sizeof(c->buffer) - c->buffered);

		if (got <= 0)
			return false;
		c->buffered += got;
	}
	c->buffered -= end + 4 - c->buffer;
	memmove(c->buffer, end + 4, c->buffered);
	return true;
}

static bool send_reply(int fd, unsigned long count)
{
	char body[32], reply[128];
	int body_length = snprintf(body, sizeof(body), "request %lu\n", count);
	int length = snprintf(reply, sizeof(reply),
			      "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", body_length, body);

	return send(fd, reply, length, MSG_NOSIGNAL) == length;
}

static void *serve(void *fd)
{
	struct connection c = { .fd = (int)(long)fd };
	unsigned long count = 0;

	setsockopt(c.fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	while (receive_request(&c) && send_reply(c.fd, ++count))
		continue;
	close(c.fd);
	return NULL;
}

static void *accept_connections(void *listener)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	for (;;) {
		long fd = accept(*(int *)listener, NULL, NULL);

		if (fd < 0) {
			warn("accept");
			usleep(PAUSE_US);
		} else if ((errno = pthread_create(&thread, &attributes, serve, (void *)fd))) {
			warn("pthread_create");
			close((int)fd);
		}
	}
	return NULL;
}

static int listen_on(uint16_t port)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(port),
				       .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) || listen(fd, BACKLOG) ||
	    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }))
		err(EXIT_FAILURE, "cannot listen on port %u", port);
	printf("http://127.0.0.1:%u/\n", ntohs(address.sin_port));
	fflush(stdout);
	return fd;
}

int main(int argc, char **argv)
{
	static int listener;
	char *rest = "";
	unsigned long port = argc > 1 ? strtoul(argv[1], &rest, 10) : 0;
	pthread_t acceptor;
	sigset_t stop;
	int received;

	if (argc > 2 || *rest || port > UINT16_MAX)
		errx(2, "usage: server [PORT]");
	sigemptyset(&stop);
	sigaddset(&stop, SIGINT);
	sigaddset(&stop, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &stop, NULL);
	listener = listen_on(port);
	if ((errno = pthread_create(&acceptor, NULL, accept_connections, &listener)))
		err(EXIT_FAILURE, "pthread_create");
	return sigwait(&stop, &received);
}
