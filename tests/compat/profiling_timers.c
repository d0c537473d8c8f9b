/* The signal of a one-shot CPU-time timer runs its handler, even if the thread that used the time
 * was just about to block for good. */
#include "check.h"
#include <semaphore.h>
#include <sys/time.h>

enum { ROUNDS = 40, LONGEST_WAIT_MS = 20000 };

static _Atomic int expiries;
static sem_t never;

static void handler(int sig __attribute__((unused)))
{
	expiries++;
}

static void *block_for_good(void *arg)
{
	while (sem_wait(&never))
		continue;
	return arg;
}

/* Until the timer has run out, most time goes into threads that are on their way to block. */
static void check_expiry(int timer)
{
	static pthread_t threads[2000];
	struct itimerval left = { .it_value = { 0, 1 } };
	int expected = expiries + 1;
	size_t count = 0;

	OK(setitimer(timer, &left, NULL));
	while (timerisset(&left.it_value)) {
		if (count < sizeof threads / sizeof *threads)
			threads[count++] = start(block_for_good, 0);
		sched_yield();
		OK(getitimer(timer, &left));
	}
	for (long deadline = now_ms() + LONGEST_WAIT_MS; expiries < expected; sleep_ms(1))
		CHECK(now_ms(), <, deadline);
	for (size_t i = 0; i < count; i++)
		OK(sem_post(&never));
	while (count)
		join(threads[--count]);
}

int main(void)
{
	OK(sem_init(&never, 0, 0));
	on_signal(SIGPROF, handler, SA_RESTART);
	on_signal(SIGVTALRM, handler, SA_RESTART);
	for (int round = 0; round < ROUNDS; round++)
		check_expiry(round % 2 ? ITIMER_PROF : ITIMER_VIRTUAL);
}
