/* ITIMER_PROF's signal goes to a thread that is busy inside syscalls, and not to those that wait in
 * theirs. */
#include "check.h"
#include <sched.h>
#include <sys/time.h>

enum { SAMPLES = 200, BYTES = 400000, SETTLING_MS = 50 };
static __thread int is_busy;
static _Atomic int samples, wrong;
static int end[2];

static void sample(int signal __attribute__((unused)))
{
	if (++samples <= SAMPLES)
		wrong += !is_busy;
}

static void *read_randomness(void *unused)
{
	static char buffer[BYTES];
	int fd = OK(open("/dev/urandom", O_RDONLY));

	is_busy = 1;
	sleep_ms(SETTLING_MS);
	OK(setitimer(ITIMER_PROF, &(struct itimerval){ { 0, 5000 }, { 0, 5000 } }, NULL));
	while (samples < SAMPLES)
		OK(read(fd, buffer, sizeof buffer));
	put(end[1], 0);
	return unused;
}

/* With one CPU, whatever else a sample wakes may run before the thread that is to take it. */
static pid_t start_child_on_one_cpu(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	OK(sched_setaffinity(0, sizeof(one), &one));
	pid_t child = OK(fork());

	if (!child)
		_exit(close(end[1]) || get(end[0]));
	return child;
}

/* With an argument, the main thread waits for a child and not for input. */
int main(int count, char **words __attribute__((unused)))
{
	OK(pipe(end));
	pid_t child = count > 1 ? start_child_on_one_cpu() : 0;

	on_signal(SIGPROF, sample, SA_RESTART | SA_NODEFER);
	pthread_t reader = start(read_randomness, 0);

	EQ(child ? reap(child) : get(end[0]), 0);
	join(reader);
	CHECK(wrong, <=, SAMPLES / 50);
}
