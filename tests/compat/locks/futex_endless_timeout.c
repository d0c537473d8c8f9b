/* A handler ends a futex wait that has a timeout, however long, even with SA_RESTART. */
#include "check.h"
#include <limits.h>
#include <semaphore.h>
#include <stdatomic.h>

enum { MOST_SIGNALS = 1000 };
static sem_t never;
static atomic_int ended;

static void nothing(int sig __attribute__((unused)))
{
}

static void *wait_for_ages(void *arg)
{
	FAILS(sem_timedwait(&never, &(struct timespec){ LONG_MAX, 0 }), EINTR);
	ended = 1;
	return arg;
}

int main(void)
{
	OK(sem_init(&never, 0, 0));
	on_signal(SIGUSR1, nothing, SA_RESTART);
	pthread_t t = start(wait_for_ages, 0);

	for (int i = 0; !ended; i++) {
		CHECK(i, <, MOST_SIGNALS);
		pthread_kill(t, SIGUSR1);
		sleep_ms(5);
	}
	join(t);
}
