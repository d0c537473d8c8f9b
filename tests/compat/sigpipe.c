/* Writing to a pipe or socket with no reader raises SIGPIPE on the writing thread before EPIPE
 * is returned, unless MSG_NOSIGNAL is given. By default the signal ends the process. Even if it is
 * ignored, it stays pending on a thread that blocks it. */
#include "check.h"
#include <sys/socket.h>

static __thread volatile sig_atomic_t handled;
static void handler(int sig)
{
	handled += sig == SIGPIPE;
}

static void *late_closer(void *fd)
{
	sleep_ms(20);
	return (void *)OK(close((long)fd));
}

static void *blocked_writer(void *arg)
{
	int ends[2];
	static char page[4096];
	OK(pipe2(ends, O_NONBLOCK));
	while (write(ends[1], page, sizeof page) > 0) {
	}
	OK(fcntl(ends[1], F_SETFL, 0));
	pthread_t t = start(late_closer, ends[0]);
	FAILS(write(ends[1], page, sizeof page), EPIPE);
	EQ(handled, 1);
	join(t);
	return arg;
}

static void *socket_writer(void *arg)
{
	int ends[2];
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	OK(close(ends[0]));
	FAILS(send(ends[1], "x", 1, MSG_NOSIGNAL), EPIPE);
	EQ(handled, 0);
	FAILS(send(ends[1], "x", 1, 0), EPIPE);
	EQ(handled, 1);
	sigset_t set = mask(SIG_BLOCK, SIGPIPE);
	FAILS(write(ends[1], "x", 1), EPIPE);
	EQ(sigtimedwait(&set, NULL, &(struct timespec){ 0, 0 }), SIGPIPE);
	EQ(handled, 1);
	return arg;
}

static void *ignoring_writer(void *arg)
{
	const struct timespec now = { 0, 0 };
	sigset_t set = mask(SIG_BLOCK, SIGPIPE);
	int stream[2], datagrams[2], ends[2];

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, stream));
	OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, datagrams));
	OK(pipe(ends));
	OK(close(stream[0]));
	OK(close(ends[0]));
	OK(shutdown(datagrams[1], SHUT_WR));
	FAILS(send(stream[1], "x", 1, MSG_NOSIGNAL), EPIPE);
	FAILS(write(datagrams[1], "x", 1), EPIPE);
	FAILS(sigtimedwait(&set, NULL, &now), EAGAIN);
	FAILS(send(stream[1], "x", 1, 0), EPIPE);
	EQ(sigtimedwait(&set, NULL, &now), SIGPIPE);
	FAILS(write(ends[1], "x", 1), EPIPE);
	EQ(sigtimedwait(&set, NULL, &now), SIGPIPE);
	FAILS(write(ends[1], "x", 1), EPIPE);
	mask(SIG_UNBLOCK, SIGPIPE); /* which discards it */
	FAILS(write(ends[1], "x", 1), EPIPE);
	mask(SIG_BLOCK, SIGPIPE);
	FAILS(sigtimedwait(&set, NULL, &now), EAGAIN);
	return arg;
}

int main(void)
{
	on_signal(SIGPIPE, handler, 0);
	run_threads(4, blocked_writer);
	run_threads(4, socket_writer);
	EQ(handled, 0);
	on_signal(SIGPIPE, SIG_IGN, 0);
	run_threads(4, ignoring_writer);
	on_signal(SIGPIPE, SIG_DFL, 0);
	pid_t child = OK(fork());
	if (child == 0)
		_exit(join(start(blocked_writer, 0)));
	EQ(reap(child), -SIGPIPE);
}
