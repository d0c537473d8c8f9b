/* threads.c - scenarios of locks, condition variables and per-thread state. */
#include <fenv.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "stress.h"

enum { MOST_THREADS = 12, TURNS = 200, QUEUE_ROOM = 2 };

struct member {
	struct random random;
	void *shared;
	pthread_t thread;
};

static void run_members(struct random *random, int count, void *(*function)(void *), void *shared)
{
	struct member members[MOST_THREADS];

	for (int i = 0; i < count; i++) {
		members[i] = (struct member){ random_split(random), shared, 0 };
		members[i].thread = start(function, &members[i]);
	}
	for (int i = 0; i < count; i++)
		join(members[i].thread);
}

struct guarded {
	pthread_mutex_t mutex;
	pthread_rwlock_t rwlock;
	pthread_barrier_t barrier;
	sem_t semaphore;
	volatile long by_mutex, by_rwlock, by_semaphore;
};

static void add_slowly(volatile long *counter, struct random *random)
{
	long value = *counter;

	dawdle(random);
	*counter = value + 1;
}

static void lock_somehow(pthread_mutex_t *mutex, struct random *random)
{
	struct timespec deadline = soon(CLOCK_REALTIME, random);
	int result = random_below(random, 2) ? pthread_mutex_timedlock(mutex, &deadline) :
					       pthread_mutex_trylock(mutex);

	REQUIRE(!result || result == ETIMEDOUT || result == EBUSY);
	REQUIRE(!result || !pthread_mutex_lock(mutex));
}

static void *contend(void *argument)
{
	struct member *self = argument;
	struct guarded *g = self->shared;

	for (int turn = 0; turn < TURNS; turn++) {
		lock_somehow(&g->mutex, &self->random);
		add_slowly(&g->by_mutex, &self->random);
		REQUIRE(!pthread_mutex_unlock(&g->mutex));
		REQUIRE(!pthread_rwlock_wrlock(&g->rwlock));
		add_slowly(&g->by_rwlock, &self->random);
		REQUIRE(!pthread_rwlock_unlock(&g->rwlock));
		REQUIRE(!sem_wait(&g->semaphore));
		add_slowly(&g->by_semaphore, &self->random);
		REQUIRE(!sem_post(&g->semaphore));
		if (turn % 50 == 0)
			pthread_barrier_wait(&g->barrier);
	}
	return NULL;
}

void scenario_locks(struct random *random)
{
	struct guarded g = { .rwlock = PTHREAD_RWLOCK_INITIALIZER };
	int count = 2 + random_below(random, MOST_THREADS - 1);
	pthread_mutexattr_t kind;

	pthread_mutexattr_init(&kind);
	if (random_below(random, 3) == 0)
		pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
	if (random_below(random, 3) == 0)
		pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
	REQUIRE(!pthread_mutex_init(&g.mutex, &kind));
	pthread_barrier_init(&g.barrier, NULL, count);
	sem_init(&g.semaphore, 0, 1);
	run_members(random, count, contend, &g);
	REQUIRE(g.by_mutex == (long)count * TURNS);
	REQUIRE(g.by_rwlock == g.by_mutex && g.by_semaphore == g.by_mutex);
}

struct queue {
	pthread_mutex_t mutex;
	pthread_cond_t changed[2];
	_Atomic int arrivals;
	int held;
	long passed;
};

/* Even arrivals put and odd ones take. Only a timed wait may be woken by anything but its signal.
 */
static void *pass_tokens(void *argument)
{
	struct member *self = argument;
	struct queue *q = self->shared;
	int takes = q->arrivals++ % 2;

	for (int turn = 0; turn < TURNS; turn++) {
		pthread_mutex_lock(&q->mutex);
		while (q->held == (takes ? 0 : QUEUE_ROOM)) {
			struct timespec deadline = soon(CLOCK_REALTIME, &self->random);

			if (random_below(&self->random, 4))
				pthread_cond_wait(&q->changed[takes], &q->mutex);
			else
				pthread_cond_timedwait(&q->changed[takes], &q->mutex, &deadline);
		}
		q->held += takes ? -1 : 1;
		q->passed += takes;
		/* glibc before 2.41 can lose a signal, but not a broadcast. */
		pthread_cond_broadcast(&q->changed[!takes]);
		pthread_mutex_unlock(&q->mutex);
		dawdle(&self->random);
	}
	return NULL;
}

void scenario_queue(struct random *random)
{
	struct queue q = { .mutex = PTHREAD_MUTEX_INITIALIZER };
	int pairs = 1 + random_below(random, MOST_THREADS / 2);

	run_members(random, 2 * pairs, pass_tokens, &q);
	REQUIRE(!q.held && q.passed == (long)pairs * TURNS);
}

static __attribute__((noinline)) long double series(int terms)
{
	long double extended = 0;
	double plain = 0;

	for (int i = 1; i < terms; i++) {
		extended += 1.0L / i;
		plain += 1.0 / i;
	}
	return extended + plain;
}

static void *keep_state(void *argument)
{
	static const int modes[] = { FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO };
	static __thread void *volatile mine;
	struct member *self = argument;
	int mode = modes[random_below(&self->random, 4)];
	volatile int terms = 1000 + random_below(&self->random, 20000);
	pid_t id = gettid();

	mine = self;
	fesetround(mode);

	long double first = series(terms);

	for (int turn = 0; turn < TURNS / 4; turn++) {
		dawdle(&self->random);
		REQUIRE(series(terms) == first && fegetround() == mode);
		REQUIRE(mine == self && gettid() == id);
	}
	return NULL;
}

void scenario_registers(struct random *random)
{
	run_members(random, 2 + random_below(random, 4), keep_state, NULL);
}
