/* A thread with a descriptor table of its own reads from a signalfd the signals that are sent to
 * it, before the read or during it. */
#include "../io/files.h"

#include <sys/signalfd.h>

static sigset_t set;

static void expect_signal(int fd)
{
	struct signalfd_siginfo info;

	EQ(read(fd, &info, sizeof(info)), sizeof(info));
	EQ(info.ssi_signo, SIGUSR1);
	EQ(info.ssi_code, SI_TKILL);
}

static void *read_apart(void *unused)
{
	OK(unshare(CLONE_FILES));
	int fd = OK(signalfd(-1, &set, SFD_NONBLOCK));

	OK(raise(SIGUSR1));
	expect_signal(fd);
	FAILS(read(fd, &(struct signalfd_siginfo){ 0 }, sizeof(struct signalfd_siginfo)), EAGAIN);
	OK(fcntl(fd, F_SETFL, 0));
	OK(raise(SIGUSR1));
	expect_signal(fd);
	OK(kill(getpid(), SIGUSR2));
	expect_signal(fd);
	return unused;
}

static void check(int other_signal)
{
	sigset_t ready = mask(SIG_BLOCK, SIGUSR2);
	int signal;

	set = mask(SIG_BLOCK, SIGUSR1);
	sigaddset(&set, other_signal);
	pthread_t reader = start(read_apart, 0);

	EQ(sigwait(&ready, &signal), 0);
	settle();
	EQ(pthread_kill(reader, SIGUSR1), 0);
	join(reader);
}

int main(void)
{
	mask(SIG_BLOCK, SIGURG);
	check(SIGUSR1);
	check(SIGURG);
}
