/* What a process has before its first thread is still there afterwards: every signal queued for the
 * main thread or for the process, with or without /proc, and a ring with a worker in the kernel. */
#include "skip.h"
#include <linux/io_uring.h>
#include <sys/syscall.h>

enum { QUEUED = 3 };

static int take(int signal)
{
	sigset_t set = mask(SIG_BLOCK, signal);
	siginfo_t info;

	return sigtimedwait(&set, &info, &(struct timespec){ 0 }) < 0 ? -1 :
									info.si_value.sival_int;
}

static void *take_for_process(void *signal)
{
	EQ(take((int)(long)signal), QUEUED);
	EQ(take((int)(long)signal), -1);
	EQ(take(SIGRTMIN), -1);
	return NULL;
}

static void keep_signals(long without_proc)
{
	int shared = without_proc ? SIGRTMIN + 1 : SIGRTMIN;

	mask(SIG_BLOCK, SIGRTMIN);
	mask(SIG_BLOCK, shared);
	if (without_proc && chroot(mkdtemp(temp_name())))
		EQ(errno, EPERM);
	for (int i = 0; i < QUEUED; i++)
		EQ(pthread_sigqueue(pthread_self(), SIGRTMIN, (union sigval){ .sival_int = i }), 0);
	OK(sigqueue(getpid(), shared, (union sigval){ .sival_int = QUEUED }));
	join(start(take_for_process, shared));
	for (int i = 0; i < QUEUED; i++)
		EQ(take(SIGRTMIN), i);
	EQ(take(SIGRTMIN), -1);
}

int main(void)
{
	struct io_uring_params polled = { .flags = IORING_SETUP_SQPOLL, .sq_thread_idle = 1 };

	EQ(fails_apart("with /proc", keep_signals, 0), 0);
	EQ(fails_apart("without /proc", keep_signals, 1), 0);
	need(syscall(SYS_io_uring_setup, 1, &polled) >= 0, "a polled ring");
	keep_signals(0);
}
