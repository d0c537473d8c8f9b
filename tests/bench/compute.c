/* compute.c - work that weft can only harm. Usage: compute NAME THREADS.
 * The last line printed is "NAME VALUE UNIT". */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_THREADS = 1024, STEPS = 800000000, BARRIERS = 20000 };

static long threads;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void churn(long steps)
{
	uint64_t state = 1;

	for (long i = 0; i < steps; i++) {
		state = state * 6364136223846793005UL + 1;
		__asm__ volatile("" : "+r"(state));
	}
}

static void *work_alone(void *unused)
{
	churn(STEPS / threads);
	return unused;
}

static void independent(void)
{
	pthread_t all[MOST_THREADS];

	for (long i = 0; i < threads; i++)
		if (pthread_create(&all[i], NULL, work_alone, NULL))
			abort();
	for (long i = 0; i < threads; i++)
		pthread_join(all[i], NULL);
}

static void barriers(void)
{
#pragma omp parallel num_threads(threads)
	for (int i = 0; i < BARRIERS; i++) {
		churn(STEPS / BARRIERS / threads);
#pragma omp barrier
	}
}

int main(int argc, char **argv)
{
	double began = now();

	threads = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
	const char *name = threads > 0 && threads <= MOST_THREADS ? argv[1] : "";

	if (!strcmp(name, "independent")) {
		independent();
	} else if (!strcmp(name, "barriers")) {
		barriers();
	} else {
		fputs("usage: compute independent|barriers THREADS (1 to 1024)\n", stderr);
		return 2;
	}
	printf("%s %.1f ms\n", name, (now() - began) * 1e3);
	return 0;
}
