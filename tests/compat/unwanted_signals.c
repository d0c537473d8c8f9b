/* A signal that every thread blocks waits for whichever first accepts it, however often the takers
 * change, and ignoring a signal discards it in every thread. */
#include "check.h"

enum { TAKERS = 3, ROUNDS = 30 };
static int turn[TAKERS][2], done[2];
static __thread volatile sig_atomic_t handled;

static void handler(int sig)
{
	handled = sig;
}

static void *taker(void *id)
{
	sigset_t set = mask(SIG_BLOCK, SIGUSR1), pending;

	OK(raise(SIGUSR2));
	put(done[1], 'r');
	for (char order; (order = get(turn[(long)id][0])); put(done[1], 'd')) {
		if (order == 'w') {
			EQ(sigwaitinfo(&set, NULL), SIGUSR1);
			continue;
		}
		mask(SIG_UNBLOCK, SIGUSR1);
		for (; !handled; sleep_ms(1))
			continue;
		mask(SIG_BLOCK, SIGUSR1);
		handled = 0;
	}
	OK(sigpending(&pending));
	EQ(sigismember(&pending, SIGUSR2), 0);
	return NULL;
}

int main(void)
{
	pthread_t threads[TAKERS];

	on_signal(SIGUSR1, handler, 0);
	mask(SIG_BLOCK, SIGUSR1);
	mask(SIG_BLOCK, SIGUSR2);
	OK(pipe(done));
	for (int i = 0; i < TAKERS; i++) {
		OK(pipe(turn[i]));
		threads[i] = start(taker, i);
		get(done[0]);
	}
	for (int round = 0; round < ROUNDS; round++) {
		int early = round % 5 < 2;

		if (early)
			OK(kill(getpid(), SIGUSR1));
		put(turn[round / 2 % TAKERS][1], round % 4 ? 'w' : 'u');
		sleep_ms(1);
		if (!early)
			OK(kill(getpid(), SIGUSR1));
		get(done[0]);
	}
	on_signal(SIGUSR2, SIG_IGN, 0);
	for (int i = 0; i < TAKERS; i++) {
		put(turn[i][1], 0);
		join(threads[i]);
	}
}
