/* A thread's exit costs the same however many have ended before it, also if only the workers accept
 * a fatal signal, so that each in turn is the one that would take it. */
#include "steps.h"
#include <semaphore.h>

enum { FEW = 100, MANY = 8000, TRIES = 5 };

static sem_t ready, turns[MANY];
static pthread_t threads[MANY];

static void *await_turn(void *index)
{
	mask(SIG_UNBLOCK, SIGTERM);
	OK(sem_post(&ready));
	OK(sem_wait(&turns[(long)index]));
	return NULL;
}

static void end_some(long count)
{
	static int next;

	for (; count--; next++) {
		OK(sem_post(&turns[next]));
		join(threads[next]);
	}
}

int main(void)
{
	OK(sem_init(&ready, 0, 0));
	for (long i = 0; i < MANY; i++) {
		OK(sem_init(&turns[i], 0, 0));
		threads[i] = start_small(await_turn, i);
		OK(sem_wait(&ready));
	}
	mask(SIG_BLOCK, SIGTERM);
	long early = fewest_steps(TRIES, end_some, FEW);

	end_some(MANY - (2 * TRIES + 1) * FEW);
	check_flat("exits", early, fewest_steps(TRIES, end_some, FEW));
}
