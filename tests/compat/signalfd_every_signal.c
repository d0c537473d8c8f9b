/* A signalfd reports every signal that it was asked for and no other, while threads are being
 * preempted. It does so if it was made before the first thread, too. */
#include "check.h"
#include <poll.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/uio.h>

static atomic_int quit;

static void *spinner(void *arg)
{
	while (!quit)
		continue;
	return arg;
}

static void check_each(int fd, const sigset_t *set)
{
	struct signalfd_siginfo info;

	for (int sig = 1; sig <= SIGRTMAX; sig++) {
		if (sigismember(set, sig) != 1)
			continue;
		OK(raise(sig));
		EQ(read(fd, &info, sizeof info), sizeof info);
		EQ(info.ssi_signo, sig);
		EQ(info.ssi_code, SI_TKILL);
		OK(sigqueue(getpid(), sig, (union sigval){ sig }));
		EQ(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, -1), 1);
		EQ(read(fd, &info, sizeof info), sizeof info);
		EQ(info.ssi_signo, sig);
		EQ(info.ssi_int, sig);
		EQ(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0), 0);
	}
}

static void check_several(int fd)
{
	struct signalfd_siginfo infos[3];
	const struct iovec parts[] = { { infos, 2 * sizeof *infos }, { infos + 2, sizeof *infos } };
	sigset_t other = mask(SIG_BLOCK, SIGUSR2);
	int other_fd = OK(signalfd(-1, &other, SFD_NONBLOCK));

	OK(raise(SIGURG));
	OK(raise(SIGUSR1));
	OK(raise(SIGHUP));
	FAILS(read(other_fd, infos, sizeof infos), EAGAIN);
	EQ(readv(fd, parts, 2), sizeof infos);
	EQ(infos[0].ssi_signo, SIGHUP);
	EQ(infos[1].ssi_signo, SIGUSR1);
	EQ(infos[2].ssi_signo, SIGURG);
}

static void *poll_elsewhere(void *arg)
{
	int ends[2];

	OK(pipe(ends));
	EQ(poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, 300), 0);
	return arg;
}

/* A signal that nobody reads keeps no other wait busy. */
static void check_unread(int fd)
{
	struct signalfd_siginfo info;
	struct rusage before, after;

	OK(kill(getpid(), SIGURG));
	OK(getrusage(RUSAGE_SELF, &before));
	run_threads(2, poll_elsewhere);
	OK(getrusage(RUSAGE_SELF, &after));
	CHECK(after.ru_nvcsw - before.ru_nvcsw, <, 2000);
	EQ(read(fd, &info, sizeof info), sizeof info);
	EQ(info.ssi_signo, SIGURG);
}

int main(void)
{
	pthread_t spinners[5];
	sigset_t set;

	sigfillset(&set);
	sigdelset(&set, SIGKILL);
	sigdelset(&set, SIGSTOP);
	EQ(pthread_sigmask(SIG_BLOCK, &set, NULL), 0);
	int early = OK(signalfd(-1, &set, 0));

	for (int i = 0; i < 5; i++)
		spinners[i] = start(spinner, 0);
	check_each(early, &set);
	check_several(early);
	check_each(OK(signalfd(-1, &set, 0)), &set);
	EQ(poll(&(struct pollfd){ early, POLLIN, 0 }, 1, 50), 0);
	quit = 1;
	for (int i = 0; i < 5; i++)
		join(spinners[i]);
	check_unread(early);
}
