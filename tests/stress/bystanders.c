/* A signal for one thread does not cut short the calls of the others. */
#include <sys/random.h>
#include <sys/time.h>

#include "check.h"

enum { BYTES = 4 << 20, CALLS = 15 };

static _Atomic int signals;

static void count_signal(int signal)
{
	signals += signal == SIGALRM;
}

static void *take_signals(void *unused)
{
	while (pause() < 0)
		continue;
	return unused;
}

static void *fill_buffers(void *index)
{
	static char buffers[2][BYTES];

	sleep_ms(index ? 1 : 300); /* so that each runs beside an idle carrier */
	for (int i = 0; i < CALLS; i++)
		EQ(getrandom(buffers[(long)index], BYTES, 0), BYTES);
	return NULL;
}

int main(void)
{
	on_signal(SIGALRM, count_signal, 0);
	start(take_signals, 0);
	mask(SIG_BLOCK, SIGALRM);
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 3000 }, { 0, 3000 } }, NULL));
	run_threads(2, fill_buffers);
	CHECK(signals, >, 0);
}
