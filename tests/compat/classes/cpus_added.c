/* When another process widens the affinity of all of a program's threads, they can run side by
 * side. Operators add CPUs to a live service with taskset -a or by resizing its container. */
#include "virtual.h"

enum { THREADS = 4, WORK_MS = 60 };

static cpu_set_t wide;
static pthread_barrier_t step;

static void *worker(void *unused)
{
	pthread_barrier_wait(&step);
	long until = clock_ms(CLOCK_THREAD_CPUTIME_ID) + WORK_MS;

	while (clock_ms(CLOCK_THREAD_CPUTIME_ID) < until)
		for (volatile int i = 0; i < 100000; i++)
			continue;
	pthread_barrier_wait(&step);
	pthread_barrier_wait(&step);
	return unused;
}

static int widen(pid_t task)
{
	return !sched_setaffinity(task, sizeof wide, &wide);
}

static int has_worked(pid_t task)
{
	char text[64];

	sprintf(text, "/proc/%d/task/%d/schedstat", getppid(), task);
	FILE *file = fopen(text, "r");

	return file && fgets(text, sizeof text, file) &&
	       strtol(text, NULL, 10) / 1000000 >= WORK_MS / 2;
}

int main(void)
{
	cpu_set_t narrow = present_cpu();

	OK(sched_getaffinity(0, sizeof wide, &wide));
	need(CPU_COUNT(&wide) >= 2, "two CPUs");
	need(access("/proc/self/schedstat", R_OK) == 0, "/proc/PID/schedstat");
	OK(sched_setaffinity(0, sizeof narrow, &narrow));
	pthread_barrier_init(&step, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		start(worker, i);
	CHECK(sum_over_tasks(widen), >, 0);
	sleep_ms(300);
	pthread_barrier_wait(&step);
	pthread_barrier_wait(&step);
	/* One task cannot be on two CPUs at once, whatever else the machine is doing. */
	CHECK(sum_over_tasks(has_worked), >=, 2);
}
