/* backtrace reaches a thread's own callers and then stops, both after a blocking call and from
 * a signal handler that interrupted one. */
#include "check.h"
#include <execinfo.h>
#include <stdatomic.h>

enum { THREADS = 4, DEPTH = 64 };
static __thread void *callers[2];
static atomic_int traced;
static int ready[2], gate[2];

static void trace(int sig)
{
	void *frames[DEPTH];
	int count = CHECK(backtrace(frames, DEPTH), <, DEPTH), callers_found = 0;
	for (int i = 0; i < count && callers_found < 2; i++)
		callers_found += frames[i] == callers[callers_found];
	EQ(callers_found, 2);
	traced += sig != 0;
}

static __attribute__((noinline)) void inner(void)
{
	callers[0] = __builtin_return_address(0);
	sleep_ms(1);
	trace(0);
	put(ready[1], 'r');
	EQ(get(gate[0]), 'g');
}

static __attribute__((noinline)) void *outer(void *arg)
{
	callers[1] = __builtin_return_address(0);
	inner();
	EQ(traced, THREADS);
	return arg;
}

int main(void)
{
	pthread_t t[THREADS];
	OK(pipe(ready));
	OK(pipe(gate));
	on_signal(SIGUSR1, trace, SA_RESTART);
	for (int i = 0; i < THREADS; i++)
		t[i] = start(outer, i);
	for (int i = 0; i < THREADS; i++)
		get(ready[0]);
	sleep_ms(20);
	for (int i = 0; i < THREADS; i++)
		EQ(pthread_kill(t[i], SIGUSR1), 0);
	while (traced < THREADS)
		sleep_ms(1);
	for (int i = 0; i < THREADS; i++)
		put(gate[1], 'g');
	for (int i = 0; i < THREADS; i++)
		join(t[i]);
}
