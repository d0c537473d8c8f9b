/* With signals blocked everywhere, one thread collects them in sigwait: from a child, from
 * pthread_kill, and queued real-time ones in order with their values. */
#include "check.h"

static sigset_t set;
static int progress[2];

static void *collector(void *arg)
{
	int sig;
	siginfo_t info;
	FAILS(sigtimedwait(&set, &info, &(struct timespec){ 0, 10000000 }), EAGAIN);
	put(progress[1], 1);
	EQ(sigwaitinfo(&set, &info), SIGTERM);
	EQ(info.si_code, SI_USER);
	CHECK(info.si_pid, !=, getpid());
	put(progress[1], 2);
	EQ(sigwait(&set, &sig), 0);
	EQ(sig, SIGTERM);
	put(progress[1], 3);
	for (int i = 0; i < 50; i++) {
		EQ(sigwaitinfo(&set, &info), SIGRTMIN);
		EQ(info.si_value.sival_int, i);
	}
	return arg;
}

int main(void)
{
	OK(pipe(progress));
	mask(SIG_BLOCK, SIGTERM);
	set = mask(SIG_BLOCK, SIGRTMIN);
	sigaddset(&set, SIGTERM);
	pthread_t t = start(collector, 0);

	EQ(get(progress[0]), 1);
	pid_t self = getpid(), child = OK(fork());
	if (child == 0)
		_exit(kill(self, SIGTERM));
	EQ(reap(child), 0);
	EQ(get(progress[0]), 2);
	sleep_ms(10);
	EQ(pthread_kill(t, SIGTERM), 0);
	EQ(get(progress[0]), 3);
	for (int i = 0; i < 50; i++)
		OK(sigqueue(self, SIGRTMIN, (union sigval){ .sival_int = i }));
	join(t);
}
