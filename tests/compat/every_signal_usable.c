/* Every catchable signal, SIGSYS and SIGURG included, can be blocked, left pending and then
 * handled. System calls work while all signals are blocked, inside handlers too. */
#include "check.h"
#include <sys/syscall.h>

static __thread volatile sig_atomic_t last;

static void handler(int sig)
{
	EQ(is_blocked(SIGSYS), 1);
	EQ(nanosleep(&(struct timespec){ 0, 100000 }, NULL), 0);
	last = sig;
}

static int usable(int sig)
{
	return sig != SIGKILL && sig != SIGSTOP && (sig <= SIGSYS || sig >= SIGRTMIN);
}

static void *test(void *arg)
{
	struct sigaction action = { .sa_handler = handler }, back;
	sigset_t pending;
	sigfillset(&action.sa_mask);
	EQ(pthread_sigmask(SIG_SETMASK, &action.sa_mask, NULL), 0);
	for (int sig = 1; sig <= SIGRTMAX; sig++) {
		if (!usable(sig))
			continue;
		OK(sigaction(sig, &action, NULL));
		OK(sigaction(sig, NULL, &back));
		EQ(back.sa_handler, handler);
		EQ(sigismember(&back.sa_mask, SIGSYS), 1);
		EQ(is_blocked(sig), 1);

		OK(syscall(SYS_tgkill, getpid(), gettid(), sig));
		OK(sigpending(&pending));
		EQ(sigismember(&pending, sig), 1);
		CHECK(last, !=, sig);
		mask(SIG_UNBLOCK, sig);
		EQ(last, sig);
		mask(SIG_BLOCK, sig);
	}
	return arg;
}

int main(void)
{
	join(start(test, 0));
}
