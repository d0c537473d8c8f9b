/* A signal sent to the process goes to the only thread that has it unblocked and disturbs no
 * other. While every thread blocks it, it stays pending for whichever unblocks it first. */
#include "check.h"
#include <semaphore.h>
#include <stdatomic.h>

enum { THREADS = 8 };
static __thread long me = -1;
static atomic_long receiver;
static sem_t turn[THREADS], done;

static void handler(int sig)
{
	receiver = sig == SIGUSR1 ? me : -2;
}

static void *worker(void *arg)
{
	me = (long)arg;
	EQ(is_blocked(SIGUSR1), 1); /* inherited from the creator */
	OK(sem_wait(&turn[me]));
	mask(SIG_UNBLOCK, SIGUSR1);
	if (me % 2)
		EQ(receiver, me); /* it was pending, so it has run by now */
	else
		OK(sem_post(&done));
	while (receiver != me)
		sleep_ms(1);
	mask(SIG_BLOCK, SIGUSR1);
	OK(sem_post(&done));
	return arg;
}

int main(void)
{
	pthread_t t[THREADS];
	on_signal(SIGUSR1, handler, 0);
	mask(SIG_BLOCK, SIGUSR1);
	sem_init(&done, 0, 0);
	for (int i = 0; i < THREADS; i++)
		sem_init(&turn[i], 0, 0), t[i] = start(worker, i);
	for (int i = 0; i < THREADS; i++) {
		receiver = -1;
		if (i % 2) {
			OK(kill(getpid(), SIGUSR1));
			sleep_ms(5);
			EQ(receiver, -1);
			OK(sem_post(&turn[i]));
		} else {
			OK(sem_post(&turn[i]));
			OK(sem_wait(&done));
			OK(kill(getpid(), SIGUSR1));
		}
		OK(sem_wait(&done));
		EQ(receiver, i);
	}
	for (int i = 0; i < THREADS; i++)
		join(t[i]);
}
