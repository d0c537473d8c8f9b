/* A signal that was sent before some data is handled before the read of that data returns, if the
 * reader is the only thread that takes it. PostgreSQL's cancel protocol relies on that: a signal
 * that came late would cancel the client's next query. */
#include "check.h"
#include <arpa/inet.h>
#include <netinet/tcp.h>

enum { ROUNDS = 2000 };
static volatile sig_atomic_t signals;

static void note(int sig)
{
	signals += sig == SIGINT;
}
static void *idle(void *arg)
{
	for (;;)
		pause();
	return arg;
}

int main(void)
{
	struct sockaddr_in at = { .sin_family = AF_INET,
				  .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof at;
	int listener = OK(socket(AF_INET, SOCK_STREAM, 0)), late = 0;
	OK(bind(listener, (void *)&at, size));
	OK(listen(listener, 1));
	OK(getsockname(listener, (void *)&at, &size));
	on_signal(SIGINT, note, SA_RESTART);

	pid_t server = getpid(), client = OK(fork());
	if (client == 0) {
		int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
		OK(connect(fd, (void *)&at, size));
		for (int i = 0; i < ROUNDS; i++)
			get(fd), OK(kill(server, SIGINT)), put(fd, 'q');
		_exit(0);
	}
	mask(SIG_BLOCK, SIGINT);
	start(idle, 0);
	mask(SIG_UNBLOCK, SIGINT);
	int fd = OK(accept(listener, NULL, NULL));
	for (int i = 0; i < ROUNDS; i++) {
		put(fd, 'r');
		get(fd);
		late += signals == i;
		while (signals == i)
			usleep(100);
	}
	EQ(reap(client), 0);
	EQ(late, 0);
}
