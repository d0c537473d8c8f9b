/* A timer on a thread's own CPU clock costs nothing while that thread is parked. Sampling profilers
 * give one to every thread of a process, the idle ones too. */
#include "cpu_timer.h"
#include "io/files.h"
#include <semaphore.h>

enum { CROWD = 200, QUIET_MS = 100 };

static sem_t arrived, released;
static __thread volatile sig_atomic_t sampled;

static void sample(int signal)
{
	sampled = signal;
}

static void *be_profiled(void *index)
{
	set_timer(make_cpu_timer(SIGEV_THREAD_ID, SIGPROF), 10, 10);
	OK(sem_post(&arrived));
	while (sem_wait(&released))
		EQ(errno, EINTR);
	for (sampled = 0; (long)index % 50 == 0 && !sampled;)
		continue;
	return NULL;
}

/* Of the whole process, in one sleep. */
static long count_wakes(void)
{
	struct rusage before, after;

	OK(getrusage(RUSAGE_SELF, &before));
	usleep(QUIET_MS * 1000);
	OK(getrusage(RUSAGE_SELF, &after));
	return after.ru_nvcsw - before.ru_nvcsw;
}

int main(void)
{
	pthread_t threads[CROWD];

	on_signal(SIGPROF, sample, SA_RESTART);
	OK(sem_init(&arrived, 0, 0));
	OK(sem_init(&released, 0, 0));
	for (long i = 0; i < CROWD; i++) {
		threads[i] = start(be_profiled, i);
		OK(sem_wait(&arrived));
	}
	while (count_wakes() > 20)
		continue;
	check_few_kernel_threads();
	for (int i = 0; i < CROWD; i++)
		OK(sem_post(&released));
	for (int i = 0; i < CROWD; i++)
		join(threads[i]);
}
