/* A port is free as soon as its socket is closed, or its process has been killed and reaped. */
#include "files.h"

static struct sockaddr_in address;

static void *accept_one(void *listener)
{
	return (void *)(long)accept((int)(long)listener, NULL, NULL);
}

/* On a loopback address of this process's own, where no other test can take the freed port. */
static int bound_apart(int type)
{
	int fd = OK(socket(AF_INET, type, 0));

	address = (struct sockaddr_in){ AF_INET, .sin_addr = { htonl(0x7f800000 | getpid()) } };
	OK(bind(fd, &address, sizeof(address)));
	OK(getsockname(fd, &address, &(socklen_t){ sizeof(address) }));
	return fd;
}

static void check_port_is_free(int type)
{
	int fd = OK(socket(AF_INET, type, 0));

	OK(bind(fd, &address, sizeof(address)));
	OK(close(fd));
}

static void check_after_kill(int type)
{
	int fd = bound_apart(type), ready[2];

	OK(pipe(ready));
	pid_t child = OK(fork());

	if (!child) {
		listen(fd, 1);
		start_blocked(type == SOCK_STREAM ? accept_one : get_one, fd);
		put(ready[1], 'x');
		pause();
	}
	OK(close(fd));
	get(ready[0]);
	OK(kill(child, SIGKILL));
	EQ(reap(child), -SIGKILL);
	check_port_is_free(type);
}

static void check_after_close(void)
{
	int listener = bound_apart(SOCK_STREAM);

	OK(listen(listener, 1));
	pthread_t acceptor = start_blocked(accept_one, listener);

	EQ(pthread_cancel(acceptor), 0);
	EQ(join(acceptor), PTHREAD_CANCELED);
	OK(close(listener));
	check_port_is_free(SOCK_STREAM);
}

int main(void)
{
	for (int round = 0; round < 10; round++)
		check_after_kill(round % 2 ? SOCK_STREAM : SOCK_DGRAM);
	for (int round = 0; round < 10; round++)
		check_after_close();
}
