/* A CPU-time timer's signals fall where the thread spends its time, also if it blocks far more
 * often than the timer expires, and they cut no sleep short. Go's profiler relies on both. */
#include "cpu_timer.h"

enum { THREADS = 8, SAMPLES = 100, BURST_NS = 200000 };

static __thread volatile sig_atomic_t computes;
static _Atomic int samples, in_computation;

static void sample(int signal __attribute__((unused)))
{
	in_computation += computes;
	samples++;
}

static long now_ns(void)
{
	struct timespec now;

	OK(clock_gettime(CLOCK_MONOTONIC, &now));
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *work(void *unused)
{
	timer_t timer = make_cpu_timer(SIGEV_THREAD_ID, SIGPROF);

	set_timer(timer, 2, 2);
	while (samples < SAMPLES) {
		computes = 1;
		for (long until = now_ns() + BURST_NS; now_ns() < until;)
			continue;
		computes = 0;
		OK(usleep(1000));
	}
	OK(timer_delete(timer));
	return unused;
}

int main(void)
{
	on_signal(SIGPROF, sample, 0);
	run_threads(THREADS, work);
	dprintf(2, "%d of %d samples in the computation\n", in_computation, samples);
	CHECK(in_computation, >, samples / 4);
}
