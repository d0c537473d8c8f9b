/* Threads that mostly sleep hand small jobs to each other, which one CPU can do. Now and then each
 * spins or yields until its partner has answered. */
#include "check.h"
#include <semaphore.h>
#include <stdatomic.h>

enum { PAIRS = 16, JOBS = 40, PAUSE_MS = 5 };
enum manner { WAITS, SPINS, YIELDS, MANNERS };

static struct pair {
	sem_t asked, answered;
	atomic_int answers;
} pairs[PAIRS];

static void *answer(void *data)
{
	struct pair *pair = data;

	for (int i = 0; i < MANNERS * JOBS; i++) {
		OK(sem_wait(&pair->asked));
		pair->answers++;
		OK(sem_post(&pair->answered));
	}
	return NULL;
}

static void ask(struct pair *pair, enum manner manner)
{
	int before = pair->answers;

	OK(sem_post(&pair->asked));
	while (manner != WAITS && pair->answers == before)
		if (manner == YIELDS)
			sched_yield();
	OK(sem_wait(&pair->answered));
	EQ(pair->answers, before + 1);
}

static void *ask_now_and_then(void *number)
{
	struct pair *pair = &pairs[(long)number];

	OK(sem_init(&pair->asked, 0, 0));
	OK(sem_init(&pair->answered, 0, 0));
	pthread_t partner = start(answer, (long)pair);

	for (enum manner turn = 0; turn < MANNERS; turn++) {
		for (int job = 1; job <= JOBS; job++, sleep_ms(PAUSE_MS))
			ask(pair, job == JOBS ? turn : WAITS);
	}
	join(partner);
	return NULL;
}

int main(void)
{
	run_threads(PAIRS, ask_now_and_then);
}
