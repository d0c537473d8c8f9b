/* state.c - scenarios in which threads get kernel threads for a while: for a setting, or for a
 * shared lock. */
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "stress.h"

/* Enough to found a class on a few carriers. */
enum { MEMBERS = 14, TURNS = 12, LOCKERS = 5 };

struct team {
	struct random random;
	pthread_barrier_t step;
	_Atomic uint64_t seeds;
	int nice;
	bool inherits;
	cpu_set_t cpus;
	pthread_mutex_t *lock;
	long counter;
};

static void *keep_settings(void *argument)
{
	struct team *team = argument;
	struct random random = { team->seeds++ };
	cpu_set_t cpus;

	if (!team->inherits)
		REQUIRE(!setpriority(PRIO_PROCESS, gettid(), team->nice));
	pthread_barrier_wait(&team->step); /* its affinity has been set by now */
	for (int turn = 0; turn < TURNS; turn++) {
		REQUIRE(getpriority(PRIO_PROCESS, 0) == team->nice);
		REQUIRE(!sched_getaffinity(0, sizeof(cpus), &cpus) &&
			CPU_EQUAL(&cpus, &team->cpus));
		REQUIRE(CPU_ISSET(sched_getcpu(), &team->cpus));
		if (!random_below(&random, TURNS))
			REQUIRE(sched_setscheduler(0, -1, &(struct sched_param){ 0 }) < 0);
		dawdle(&random);
	}
	return NULL;
}

static void *lead_team(void *argument)
{
	struct team *team = argument;
	bool pins = random_below(&team->random, 2);
	pthread_t members[MEMBERS];

	REQUIRE(!sched_getaffinity(0, sizeof(team->cpus), &team->cpus));
	if (team->inherits)
		REQUIRE(!setpriority(PRIO_PROCESS, 0, team->nice));
	if (pins) {
		CPU_ZERO(&team->cpus);
		CPU_SET(sched_getcpu(), &team->cpus);
	}
	for (int i = 0; i < MEMBERS; i++) {
		members[i] = start(keep_settings, team);
		if (pins)
			REQUIRE(!pthread_setaffinity_np(members[i], sizeof(team->cpus),
							&team->cpus));
	}
	pthread_barrier_wait(&team->step);
	for (int i = 0; i < MEMBERS; i++)
		join(members[i]);
	return NULL;
}

void scenario_settings(struct random *random)
{
	int nice = getpriority(PRIO_PROCESS, 0), wanted = nice + random_below(random, 3);
	struct team team = { .random = random_split(random),
			     .seeds = random_next(random),
			     .nice = wanted < PRIO_MAX ? wanted : nice,
			     .inherits = random_below(random, 2) };

	REQUIRE(!pthread_barrier_init(&team.step, NULL, MEMBERS + 1));
	join(start(lead_team, &team));
	REQUIRE(getpriority(PRIO_PROCESS, 0) == nice && !pthread_barrier_destroy(&team.step));
}

static void take_shared_lock(struct team *team)
{
	int error = pthread_mutex_lock(team->lock);

	REQUIRE(!error || (error == EOWNERDEAD && !pthread_mutex_consistent(team->lock)));
}

/* Half of them end with the lock. */
static void *count_under_shared_lock(void *argument)
{
	struct team *team = argument;
	struct random random = { team->seeds++ };

	for (int turn = 0; turn < TURNS; turn++) {
		take_shared_lock(team);
		long seen = team->counter;

		dawdle(&random);
		if (!random_below(&random, TURNS)) /* a promotion while it holds the lock */
			REQUIRE(sched_setscheduler(0, -1, &(struct sched_param){ 0 }) < 0);
		team->counter = seen + 1;
		REQUIRE(!pthread_mutex_unlock(team->lock));
		dawdle(&random);
	}
	if (random_below(&random, 2))
		take_shared_lock(team);
	return NULL;
}

void scenario_shared_lock(struct random *random)
{
	struct team team = { .seeds = random_next(random) };
	pthread_mutexattr_t attributes;
	pthread_t lockers[LOCKERS];

	team.lock = mmap(NULL, sizeof(pthread_mutex_t), PROT_READ | PROT_WRITE,
			 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	if (random_below(random, 2))
		pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	REQUIRE(team.lock != MAP_FAILED && !pthread_mutex_init(team.lock, &attributes));
	for (int i = 0; i < LOCKERS; i++)
		lockers[i] = start(count_under_shared_lock, &team);
	for (int i = 0; i < LOCKERS; i++)
		join(lockers[i]);
	REQUIRE(team.counter == (long)LOCKERS * TURNS &&
		!munmap(team.lock, sizeof(pthread_mutex_t)));
}
