/* O_NONBLOCK belongs to the open file: it takes effect when set through a duplicate, by
 * FIONBIO or by another process, and it is never set unless the program asks. */
#include "check.h"
#include <sys/ioctl.h>
#include <sys/socket.h>

static void *late_writer(void *fd)
{
	sleep_ms(20);
	put((long)fd, 'x');
	return NULL;
}

static void expect_blocking(int ends[2])
{
	pthread_t t = start(late_writer, ends[1]);
	EQ(get(ends[0]), 'x');
	join(t);
	pid_t child = OK(fork());
	if (child == 0)
		_exit(fcntl(ends[0], F_GETFL) & O_NONBLOCK ? 1 : 0);
	EQ(reap(child), 0);
}

static void *test(void *use_socket)
{
	int ends[2], on = 1, off = 0;
	char c;
	OK(use_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends));
	int copy = OK(dup(ends[0]));
	expect_blocking(ends);

	OK(fcntl(copy, F_SETFL, O_NONBLOCK));
	FAILS(read(ends[0], &c, 1), EAGAIN);
	OK(ioctl(copy, FIONBIO, &off));
	if (use_socket)
		FAILS(recv(ends[0], &c, 1, MSG_DONTWAIT), EAGAIN);
	expect_blocking(ends);

	OK(ioctl(ends[0], FIONBIO, &on));
	FAILS(read(copy, &c, 1), EAGAIN);
	OK(fcntl(ends[0], F_SETFL, 0));
	expect_blocking(ends);

	pid_t child = OK(fork());
	if (child == 0)
		_exit(fcntl(copy, F_SETFL, O_NONBLOCK));
	EQ(reap(child), 0);
	FAILS(read(ends[0], &c, 1), EAGAIN);
	return NULL;
}

int main(void)
{
	join(start(test, 0));
	join(start(test, 1));
}
