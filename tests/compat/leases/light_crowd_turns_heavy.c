/* Threads that mostly sleep hand small jobs to each other, which one CPU can do. Now and then each
 * spins or yields until its partner has answered. */
#include "counters.h"
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { PAIRS = 16, JOBS = 40, PAUSE_MS = 5 };
enum manner { WAITS, SPINS, YIELDS, MANNERS };

static struct pair {
	sem_t asked, answered;
	atomic_int answers;
	atomic_bool is_over;
} pairs[PAIRS];
static atomic_int finished;
static struct counter spared_wakes;

static void *answer(void *data)
{
	struct pair *pair = data;

	for (OK(sem_wait(&pair->asked)); !pair->is_over; OK(sem_wait(&pair->asked))) {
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

/* While the machine takes CPUs away every run looks long, so a node may become thrifty late. */
static void ask_until_thrifty(struct pair *pair)
{
	const long before = spared_wakes.first ? read_counter(&spared_wakes) : 0;

	for (int job = 1;
	     job < JOBS || (spared_wakes.first && read_counter(&spared_wakes) == before); job++) {
		ask(pair, WAITS);
		sleep_ms(PAUSE_MS);
	}
}

static void *ask_now_and_then(void *number)
{
	struct pair *pair = &pairs[(long)number];

	OK(sem_init(&pair->asked, 0, 0));
	OK(sem_init(&pair->answered, 0, 0));
	pthread_t partner = start(answer, (long)pair);

	for (enum manner turn = 0; turn < MANNERS; turn++) {
		ask_until_thrifty(pair);
		ask(pair, turn);
	}
	for (finished++; finished < PAIRS; sleep_ms(PAUSE_MS)) /* the last still needs a crowd */
		ask(pair, WAITS);
	pair->is_over = true;
	OK(sem_post(&pair->asked));
	join(partner);
	return NULL;
}

int main(void)
{
	if (leases_are_forbidden())
		spared_wakes = find_counter("counter.scheduler.spared_wakes");
	run_threads(PAIRS, ask_now_and_then);
}
