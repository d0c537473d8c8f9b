/* A main thread that waits for two signals takes first the one that was sent first and that Linux
 * also prefers: its own before the process's, and then the lower. The other stays the process's. */
#include "check.h"
#include <semaphore.h>

enum { ROUNDS = 100, FIRST = 1, SECOND = 2 };
enum { OWN_FIRST, OWN_OF_SAME_NUMBER, CHILD_FIRST, BOTH_STANDARD, PAIRS };

static sem_t go;
static sigset_t used;
static volatile int order[2], taken;

static void *send_pairs(void *main_thread)
{
	for (int i = 0; i < ROUNDS; i++) {
		const union sigval first = { FIRST }, second = { SECOND };
		const int pair = i % PAIRS;

		OK(sem_wait(&go));
		usleep(1000); /* the main thread is mostly waiting by then */
		if (pair == CHILD_FIRST)
			OK(sigqueue(getpid(), SIGCHLD, first));
		else
			EQ(pthread_sigqueue((pthread_t)main_thread,
					    pair == OWN_OF_SAME_NUMBER ? SIGRTMIN : SIGUSR1, first),
			   0);
		OK(sigqueue(getpid(), pair == BOTH_STANDARD ? SIGUSR2 : SIGRTMIN, second));
	}
	return NULL;
}

static void take(int signal __attribute__((unused)), siginfo_t *info,
		 void *context __attribute__((unused)))
{
	CHECK(taken, <, 2);
	order[taken++] = info->si_value.sival_int;
}

static void *await_one(void *unused)
{
	siginfo_t info;

	OK(sigwaitinfo(&used, &info));
	take(info.si_signo, &info, NULL);
	return unused;
}

static void await_both(void)
{
	await_one(NULL);
	await_one(NULL);
}

static void leave_second_to_other(void)
{
	await_one(NULL);
	join(start(await_one, 0));
}

static void suspend_for_both(void)
{
	sigset_t none;

	sigemptyset(&none);
	while (taken < 2)
		FAILS(sigsuspend(&none), EINTR);
}

static void take_pairs(void (*take_both)(void))
{
	pthread_t sender = start(send_pairs, (long)pthread_self());

	for (int i = 0; i < ROUNDS; i++) {
		taken = 0;
		OK(sem_post(&go));
		take_both();
		EQ(order[0], FIRST);
		EQ(order[1], SECOND);
	}
	join(sender);
}

int main(void)
{
	const int signals[] = { SIGUSR1, SIGUSR2, SIGCHLD, SIGRTMIN };
	struct sigaction action = { .sa_sigaction = take, .sa_flags = SA_SIGINFO };

	sigfillset(&action.sa_mask);
	for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
		mask(SIG_BLOCK, signals[i]);
		sigaddset(&used, signals[i]);
		OK(sigaction(signals[i], &action, NULL));
	}
	OK(sem_init(&go, 0, 0));
	take_pairs(await_both);
	take_pairs(suspend_for_both);
	take_pairs(leave_second_to_other);
}
