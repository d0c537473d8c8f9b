/* Another process's tgkill reaches the main thread and no other, whatever the signal's number, and
 * with or without /proc. Queued ones keep their order, and the process's own stay the process's. */
#include "skip.h"
#include <sys/syscall.h>

enum { QUEUED = 200 };
static const int signals[] = { SIGUSR1, SIGURG, SIGPROF, SIGVTALRM, SIGPIPE, SIGXFSZ, SIGBUS };
static const struct timespec patience = { 10, 0 };
static char *jail;

static void stray(int sig)
{
	EQ(sig, 0);
}

static void *accept_all(void *arg)
{
	for (;;)
		pause();
	return arg;
}

static void *take_process_signal(void *arg)
{
	sigset_t set = mask(SIG_BLOCK, SIGUSR2);

	EQ(sigtimedwait(&set, NULL, &patience), SIGUSR2);
	return arg;
}

static void send_all(pid_t to, int go)
{
	get(go);
	OK(kill(to, SIGUSR2));
	for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
		OK(tgkill(to, to, signals[i]));
		get(go);
	}
	for (int i = 0; i < QUEUED; i++) {
		siginfo_t info = { .si_code = SI_QUEUE };

		info.si_int = i;
		OK(syscall(SYS_rt_tgsigqueueinfo, to, to, SIGRTMIN, &info));
	}
	_exit(0);
}

static void receive_all(long jailed)
{
	int go[2];
	siginfo_t info;

	OK(pipe(go));
	pid_t sender = OK(fork());

	if (!sender)
		close(go[1]), send_all(getppid(), go[0]);
	need(!jailed || !chroot(jail), "chroot");
	mask(SIG_BLOCK, SIGUSR2);
	start(accept_all, 0);
	for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
		on_signal(signals[i], stray, 0);
		mask(SIG_BLOCK, signals[i]);
	}
	sigset_t queued = mask(SIG_BLOCK, SIGRTMIN);

	put(go[1], 'g');
	for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
		sigset_t set = mask(SIG_BLOCK, signals[i]);

		sleep_ms(10);
		EQ(sigtimedwait(&set, NULL, &patience), signals[i]);
		put(go[1], 'g');
	}
	for (int i = 0; i < QUEUED; i++) {
		EQ(sigtimedwait(&queued, &info, &patience), SIGRTMIN);
		EQ(info.si_int, i);
	}
	join(start(take_process_signal, 0));
	EQ(reap(sender), 0);
}

int main(void)
{
	jail = mkdtemp(temp_name());
	int failed = geteuid() == 0 && fails_apart("without /proc", receive_all, 1);

	OK(rmdir(jail));
	receive_all(0);
	return failed;
}
