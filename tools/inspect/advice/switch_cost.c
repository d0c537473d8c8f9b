#include "advice/switch_cost.h"

#include <sched.h>
#include <semaphore.h>

#include "process/proc.h"

enum { ROUNDS = 5000 };

static void *bounce(void *data)
{
	sem_t *turns = data;

	for (unsigned i = 0; i < ROUNDS; i++) {
		sem_wait(&turns[0]);
		sem_post(&turns[1]);
	}
	return NULL;
}

double switch_cost_ns(void)
{
	cpu_set_t here = { 0 };
	sem_t turns[2];

	CPU_SET(sched_getcpu(), &here);
	sched_setaffinity(0, sizeof(here), &here);
	sem_init(&turns[0], 0, 0);
	sem_init(&turns[1], 0, 0);
	GThread *partner = g_thread_new("bounce", bounce, turns);
	uint64_t began = process_cpu_ns(getpid());

	for (unsigned i = 0; i < ROUNDS; i++) {
		sem_post(&turns[0]);
		sem_wait(&turns[1]);
	}
	g_thread_join(partner);
	return (double)(process_cpu_ns(getpid()) - began) / (2 * ROUNDS);
}
