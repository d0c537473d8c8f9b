/* Every runnable thread gets a turn, however many of them yield. */
#include <sched.h>

#include "check.h"

/* More than a carrier's queue holds, and less than twice that. */
enum { THREADS = 1500 };

static pthread_barrier_t everyone;
static _Atomic int arrived;

static void *yield_until_all_have_run(void *unused)
{
	pthread_barrier_wait(&everyone);
	for (arrived++; arrived < THREADS;)
		sched_yield();
	return unused;
}

int main(void)
{
	pthread_barrier_init(&everyone, NULL, THREADS);
	run_threads(THREADS, yield_until_all_have_run);
	EQ(arrived, THREADS);
}
