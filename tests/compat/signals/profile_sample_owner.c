/* ITIMER_PROF's signal goes to a thread that is using the CPU, not to one that sleeps.
 * gperftools and other sampling profilers record the stack of whichever thread takes it. */
#include "check.h"
#include <sys/time.h>

enum { THREADS = 32, SAMPLES = 300 };
static __thread int sleeper;
static int samples, wrong, main_joins;

static void sample(int sig __attribute__((unused)))
{
	/* After that the threads end, and the main thread uses the CPU to join them. */
	if (__atomic_add_fetch(&samples, 1, __ATOMIC_RELAXED) <= SAMPLES)
		__atomic_add_fetch(&wrong, sleeper, __ATOMIC_RELAXED);
}

static int main_sleeps(void)
{
	char path[64], line[512] = "";

	snprintf(path, sizeof path, "/proc/self/task/%d/stat", getpid());
	int fd = OK(open(path, O_RDONLY));

	OK(read(fd, line, sizeof line - 1));
	OK(close(fd));
	return strstr(line, ") S ") != NULL;
}

/* On a slow CPU the main thread would earn samples on its way to sleep. */
static void start_sampling(void)
{
	const struct itimerval every = { { 0, 10000 }, { 0, 10000 } };

	while (!__atomic_load_n(&main_joins, __ATOMIC_ACQUIRE) || !main_sleeps())
		sleep_ms(1);
	OK(setitimer(ITIMER_PROF, &every, NULL));
}

static void *compute(void *arg)
{
	if (!arg)
		start_sampling();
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
	/* Linux would pass a sample that falls within the handler to any thread at all. */
	on_signal(SIGPROF, sample, SA_RESTART | SA_NODEFER);
	for (int i = 0; i < THREADS; i++)
		threads[i] = start(compute, i);
	sleeper = 1;
	__atomic_store_n(&main_joins, 1, __ATOMIC_RELEASE);
	for (int i = 0; i < THREADS; i++)
		join(threads[i]);
	CHECK(wrong, <=, SAMPLES / 50);
}
