/* Short-lived vfork children, as Go starts for each command, do not send the threads that wait
 * meanwhile into kernel threads. */
#include "kernel_threads.h"
#include <semaphore.h>

enum { WAITERS = 64, ROUNDS = 5, FEW = 16, CHILD_US = 2000, LATE_MS = 5 };
static sem_t go;

static void *wait_again_and_again(void *unused)
{
	for (;;)
		OK(sem_wait(&go));
	return unused;
}

/* False if the machine kept the child for long, which does move waits. */
static int run_brief_child(void)
{
	long began = now_ms();
	pid_t child = vfork();

	if (child == 0)
		usleep(CHILD_US), _exit(0); // NOLINT(clang-analyzer-unix.Vfork): it only sleeps
	long took = now_ms() - began;

	EQ(reap(OK(child)), 0);
	return took <= LATE_MS;
}

int main(void)
{
	OK(sem_init(&go, 0, 0));
	for (int i = 0; i < WAITERS; i++)
		start(wait_again_and_again, 0);
	sleep_ms(20);
	for (int round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < WAITERS; i++)
			OK(sem_post(&go));
		sleep_ms(10);
		long before = count_kernel_threads();
		int were_brief = 1;

		for (int i = 0; i < 8; i++)
			were_brief &= run_brief_child();
		if (were_brief)
			CHECK(count_kernel_threads() - before, <=, FEW);
	}
}
