/* A signalfd gives each thread its own signals and the process's, through read, poll, select and
 * epoll, whether they come before the call or during it. Other threads' signals stay unseen. */
#include "check.h"
#include <poll.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>

enum { BY_READ, BY_POLL, BY_SELECT, BY_EPOLL, WAYS, QUEUED = 40 };
static int fd, done[2];

static struct signalfd_siginfo take(long way)
{
	struct signalfd_siginfo info;
	struct epoll_event event = { .events = EPOLLIN };
	int epoll = OK(epoll_create1(0));
	fd_set set;

	FD_ZERO(&set);
	FD_SET(fd, &set);
	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
	if (way == BY_POLL)
		EQ(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 30000), 1);
	if (way == BY_SELECT)
		EQ(select(fd + 1, &set, NULL, NULL, NULL), 1);
	if (way == BY_EPOLL)
		EQ(epoll_wait(epoll, &event, 1, -1), 1);
	OK(close(epoll));
	EQ(read(fd, &info, sizeof info), sizeof info);
	return info;
}

static void *reader(void *way)
{
	OK(raise(SIGUSR1));
	EQ(take((long)way).ssi_code, SI_TKILL);
	put(done[1], 1);
	EQ(take((long)way).ssi_signo, SIGUSR1);
	put(done[1], 2);
	EQ(take((long)way).ssi_signo, SIGPROF);
	put(done[1], 3);
	EQ(take((long)way).ssi_signo, SIGPIPE);
	put(done[1], 4);
	for (int i = 0; i < QUEUED; i++)
		EQ(take((long)way).ssi_int, i);
	EQ(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 5), 0);
	return NULL;
}

int main(void)
{
	const int signals[] = { SIGUSR1, SIGUSR2, SIGPROF, SIGPIPE, SIGRTMIN };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
		sigaddset(&set, signals[i]);
	EQ(pthread_sigmask(SIG_BLOCK, &set, NULL), 0);
	fd = OK(signalfd(-1, &set, 0));
	OK(pipe(done));
	OK(raise(SIGUSR2));
	for (long way = 0; way < WAYS; way++) {
		pthread_t t = start(reader, way);

		EQ(get(done[0]), 1);
		sleep_ms(5);
		EQ(pthread_kill(t, SIGUSR1), 0);
		EQ(get(done[0]), 2);
		EQ(pthread_kill(t, SIGPROF), 0);
		EQ(get(done[0]), 3);
		sleep_ms(5);
		OK(kill(getpid(), SIGPIPE));
		EQ(get(done[0]), 4);
		for (int i = 0; i < QUEUED; i++)
			EQ(pthread_sigqueue(t, SIGRTMIN, (union sigval){ .sival_int = i }), 0);
		join(t);
	}
	EQ(take(BY_POLL).ssi_signo, SIGUSR2);
}
