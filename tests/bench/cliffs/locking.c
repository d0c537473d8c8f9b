/* Everyday work among threads: locks, queues, barriers, computing, and coming and going. */
#include "bench.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Threads spend half of their work inside one mutex. */
static void take_turn(long index UNUSED)
{
	pthread_mutex_lock(&lock);
	compute(1);
	pthread_mutex_unlock(&lock);
	compute(1);
}

static double contended_mutex(long threads)
{
	return time_loops(threads, take_turn);
}

/* One thread announces a round, and waits until every listener has seen it. */
enum { LISTENERS = 64 };
static pthread_cond_t announced = PTHREAD_COND_INITIALIZER, all_seen = PTHREAD_COND_INITIALIZER;
static long round_number, yet_to_see;

static void *listen_for_rounds(void *arg)
{
	pthread_mutex_lock(&lock);
	for (long seen = 0;; seen++) {
		while (round_number == seen)
			pthread_cond_wait(&announced, &lock);
		if (!--yet_to_see)
			pthread_cond_signal(&all_seen);
	}
	return arg;
}

static void announce(void)
{
	pthread_mutex_lock(&lock);
	round_number++;
	yet_to_see = LISTENERS;
	pthread_cond_broadcast(&announced);
	while (yet_to_see)
		pthread_cond_wait(&all_seen, &lock);
	pthread_mutex_unlock(&lock);
}

static double broadcast(long arg UNUSED)
{
	start_crowd(LISTENERS, listen_for_rounds);
	return time_step(announce);
}

/* Producers and consumers share a bounded queue of small jobs. */
enum { CAPACITY = 64 };
static pthread_cond_t has_room = PTHREAD_COND_INITIALIZER, has_job = PTHREAD_COND_INITIALIZER;
static int queued;

static void produce(long index UNUSED)
{
	compute(1);
	pthread_mutex_lock(&lock);
	while (queued == CAPACITY)
		pthread_cond_wait(&has_room, &lock);
	queued++;
	pthread_cond_signal(&has_job);
	pthread_mutex_unlock(&lock);
}

static void *consume(void *arg)
{
	for (;;) {
		pthread_mutex_lock(&lock);
		while (!queued)
			pthread_cond_wait(&has_job, &lock);
		queued--;
		pthread_cond_signal(&has_room);
		pthread_mutex_unlock(&lock);
		compute(2);
	}
	return arg;
}

static double queue(long threads)
{
	start_crowd(threads, consume);
	return time_loops(threads, produce);
}

/* Threads compute in phases of 100 us, with a barrier after each. */
static pthread_barrier_t phase_end;

static void phase(void)
{
	compute(100);
	pthread_barrier_wait(&phase_end);
}

static void *run_phases(void *arg)
{
	for (;;)
		phase();
	return arg;
}

static double barrier(long per_cpu)
{
	int threads = per_cpu * cpus();
	EQ(pthread_barrier_init(&phase_end, NULL, threads), 0);
	start_crowd(threads - 1, run_phases);
	return time_step(phase);
}

/* More threads than CPUs compute, each over memory of its own, which every switch pushes out of
 * the cache. */
enum { WORKING_SET = 256 << 10, CACHE_LINE = 64 };
static volatile char *memory;

static void sweep(long index)
{
	volatile char *own = memory + index * WORKING_SET;
	for (int i = 0; i < WORKING_SET; i += CACHE_LINE)
		own[i]++;
}

static double oversubscribed(long per_cpu)
{
	int threads = per_cpu * cpus();
	memory = (char *)CHECK(calloc(threads, WORKING_SET), !=, NULL);
	return time_loops(threads, sweep);
}

/* A thread for each small job. */
static void *small_job(void *arg)
{
	compute(5);
	return arg;
}

static void start_and_join(long index UNUSED)
{
	join(start(small_job, 0));
}
static double churn(long threads)
{
	return time_loops(threads, start_and_join);
}

const struct workload locking_workloads[] = {
	{ "mutex", "us/turn", contended_mutex, 16 },
	{ "broadcast", "us/round", broadcast, 0 },
	{ "queue", "us/job", queue, 8 },
	{ "barrier", "us/phase", barrier, 2 },
	{ "compute", "us/sweep", oversubscribed, 8 },
	{ "thread_churn", "us/thread", churn, 4 },
	{ 0 },
};
