/* vfork children that use no futex, as Go starts for each command, do not send the threads that
 * wait meanwhile into kernel threads. Nor do they where the program has handlers, as a JVM has. */
#include "kernel_threads.h"
#include <semaphore.h>

enum { WAITERS = 64, ROUNDS = 5, FEW = 16, CHILD_US = 2000 };
static sem_t go;

static void *wait_again_and_again(void *unused)
{
	for (;;)
		OK(sem_wait(&go));
	return unused;
}

static void run_child(void)
{
	pid_t child = vfork();

	if (child == 0)
		usleep(CHILD_US), _exit(0); // NOLINT(clang-analyzer-unix.Vfork): it only sleeps
	EQ(reap(OK(child)), 0);
}

static void do_nothing(int signal __attribute__((unused)))
{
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

		if (round == ROUNDS / 2)
			on_signal(SIGTERM, do_nothing, 0);
		for (int i = 0; i < 8; i++)
			run_child();
		CHECK(count_kernel_threads() - before, <=, FEW);
	}
}
