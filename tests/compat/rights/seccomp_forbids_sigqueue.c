/* A filter from before the first thread may kill for rt_sigqueueinfo, if the program makes no such
 * call. One that allows the call leaves it to the program. */
#include "filters.h"

enum { ROUNDS = 200 };

static void *send_both(void *main_thread)
{
	usleep(500); /* the main thread is mostly waiting by then */
	EQ(pthread_kill((pthread_t)main_thread, SIGUSR1), 0);
	OK(kill(getpid(), SIGUSR2));
	return NULL;
}

static void take_pairs(long forbidden)
{
	sigset_t both = mask(SIG_BLOCK, SIGUSR1);

	mask(SIG_BLOCK, SIGUSR2);
	sigaddset(&both, SIGUSR2);
	filter_call((int)forbidden, SECCOMP_RET_KILL_PROCESS);
	for (int i = 0; i < ROUNDS; i++) {
		pthread_t sender = start(send_both, (long)pthread_self());

		EQ(sigwaitinfo(&both, NULL), SIGUSR1);
		EQ(sigwaitinfo(&both, NULL), SIGUSR2);
		join(sender);
	}
	if (forbidden != SYS_rt_sigqueueinfo) {
		OK(sigqueue(getpid(), SIGUSR2, (union sigval){ 0 }));
		EQ(sigwaitinfo(&both, NULL), SIGUSR2);
	}
}

static void *nothing(void *unused)
{
	return unused;
}

int main(void)
{
	join(start(nothing, 0));
	return fails_apart("forbidden", take_pairs, SYS_rt_sigqueueinfo) |
	       fails_apart("allowed", take_pairs, SYS_acct);
}
