/* A signalfd for SIGURG serves every process that shares it, whichever of them has threads, and
 * shows nothing that was not sent while threads are preempted and signalled. */
#include "check.h"
#include <poll.h>
#include <stdatomic.h>
#include <sys/signalfd.h>

enum { THREADS = 4, QUIET_MS = 300 };
static int fd;

static void expect_own_signal(void)
{
	struct signalfd_siginfo info;

	OK(raise(SIGURG));
	EQ(read(fd, &info, sizeof info), sizeof info);
	EQ(info.ssi_signo, SIGURG);
}

static void nothing(int sig)
{
	(void)sig;
}

static void *expect_silence(void *main_thread)
{
	struct signalfd_siginfo info;

	for (long began = now_ms(); now_ms() - began < QUIET_MS;) {
		FAILS(read(fd, &info, sizeof info), EAGAIN);
		CHECK(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0), <=, 0);
		if (main_thread)
			EQ(pthread_kill((pthread_t)main_thread, SIGUSR1), 0);
	}
	return NULL;
}

static void *read_own(void *arg)
{
	expect_own_signal();
	return arg;
}

static void run_child(int threaded)
{
	pid_t child = OK(fork());

	if (!child) {
		threaded ? (void)join(start(read_own, 0)) : expect_own_signal();
		_exit(0);
	}
	EQ(reap(child), 0);
}

int main(void)
{
	sigset_t set = mask(SIG_BLOCK, SIGURG);
	pthread_t threads[THREADS];

	fd = OK(signalfd(-1, &set, SFD_NONBLOCK));
	run_child(1);
	expect_own_signal();
	on_signal(SIGUSR1, nothing, SA_RESTART);
	for (int i = 0; i < THREADS; i++)
		threads[i] = start(expect_silence, i ? 0 : (long)pthread_self());
	expect_silence(NULL);
	for (int i = 0; i < THREADS; i++)
		join(threads[i]);
	run_child(0);
	expect_own_signal();
}
