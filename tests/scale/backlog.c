/* backlog.c - threads that never wait do not overtake, time and again, a crowd whose input has
 * come. A slow machine only lowers the count of their turns. */
#include "check.h"
#include <sched.h>
#include <stdatomic.h>

enum { READERS = 800, YIELDERS = 32, TURN_NS = 50000, MOST_ROUNDS = 10 };

static atomic_int waiting, served;
static atomic_long turns, turns_when_served;

static long now_ns(void)
{
	struct timespec now;

	OK(clock_gettime(CLOCK_MONOTONIC, &now));
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *take_turns(void *unused)
{
	while (served < READERS) {
		for (long until = now_ns() + TURN_NS; now_ns() < until;)
			continue;
		turns++;
		sched_yield();
	}
	return unused;
}

static void *await_end(void *fd)
{
	char byte;

	waiting++;
	EQ(read((int)(long)fd, &byte, 1), 0);
	turns_when_served = turns;
	served++;
	return NULL;
}

int main(void)
{
	pthread_t threads[READERS + YIELDERS];
	int ends[2];

	OK(pipe(ends));
	for (int i = 0; i < READERS; i++)
		threads[i] = start(await_end, OK(dup(ends[0])));
	for (int i = READERS; i < READERS + YIELDERS; i++)
		threads[i] = start(take_turns, 0);
	while (waiting < READERS || turns < 2L * YIELDERS)
		sched_yield();
	OK(close(ends[1]));
	long before = turns;

	for (int i = 0; i < READERS + YIELDERS; i++)
		join(threads[i]);
	CHECK((turns_when_served - before) / YIELDERS, <=, MOST_ROUNDS);
	return 0;
}
