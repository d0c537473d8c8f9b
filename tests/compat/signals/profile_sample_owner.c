/* ITIMER_PROF's signal goes to a thread that is using the CPU, not to one that sleeps.
 * gperftools and other sampling profilers record the stack of whichever thread takes it. */
#include "check.h"
#include <sys/time.h>

enum { THREADS = 32, SAMPLES = 300 };
static __thread int sleeper;
static int samples, wrong;

static void sample(int sig __attribute__((unused)))
{
	__atomic_add_fetch(&samples, 1, __ATOMIC_RELAXED);
	__atomic_add_fetch(&wrong, sleeper, __ATOMIC_RELAXED);
}

static void *compute(void *arg)
{
	while (__atomic_load_n(&samples, __ATOMIC_RELAXED) < SAMPLES) {
		for (volatile long i = 0; i < 2000000; i++) {
		}
		sleep_ms(1);
	}
	return arg;
}

int main(void)
{
	pthread_t threads[THREADS];
	struct itimerval every = { { 0, 10000 }, { 0, 10000 } };
	on_signal(SIGPROF, sample, SA_RESTART);
	for (int i = 0; i < THREADS; i++)
		threads[i] = start(compute, i);
	sleeper = 1;
	OK(setitimer(ITIMER_PROF, &every, NULL));
	for (int i = 0; i < THREADS; i++)
		join(threads[i]);
	CHECK(wrong, <=, SAMPLES / 50);
}
