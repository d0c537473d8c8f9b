/* An epoll set reports each signal for its waiting thread, even where any kernel thread that the
 * signal wakes gets the CPU first. */
#include "check.h"
#include <sys/epoll.h>
#include <sys/signalfd.h>

enum { ROUNDS = 200 };
static int fd, done[2];

static void *reader(void *arg)
{
	struct epoll_event event = { .events = EPOLLIN };
	struct signalfd_siginfo info;
	int epoll = OK(epoll_create1(0));

	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
	for (int i = 0; i < ROUNDS; i++) {
		EQ(epoll_wait(epoll, &event, 1, -1), 1);
		EQ(read(fd, &info, sizeof info), sizeof info);
		put(done[1], 1);
	}
	return arg;
}

int main(void)
{
	sigset_t set = mask(SIG_BLOCK, SIGUSR1);
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(OK(sched_getcpu()), &one);
	OK(sched_setaffinity(0, sizeof one, &one));
	fd = OK(signalfd(-1, &set, 0));
	OK(pipe(done));
	pthread_t t = start(reader, 0);

	for (int i = 0; i < ROUNDS; i++) {
		sleep_ms(1);
		EQ(pthread_kill(t, SIGUSR1), 0);
		get(done[0]);
	}
	join(t);
}
