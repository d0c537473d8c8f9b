/* Threads that change character every 100 ms: they work each by itself, then pass a baton round,
 * then work again. Each figure is a mean over one kind of turn, from its very start. So the longer
 * a scheduler goes on treating the threads as what they were, the worse the figure. */
#include "bench.h"

enum { TURN_US = 100000, ROUNDS = 4, MOST_THREADS = 64, PAUSE_US = 1000 };

static int thread_count;
static void (*work)(long index);
static pthread_barrier_t change;
static sem_t batons[MOST_THREADS];
static _Atomic double work_ends;
static atomic_bool last_lap;

static void work_for_a_turn(long index)
{
	pthread_barrier_wait(&change);
	while (now_us() < work_ends)
		work(index);
	pthread_barrier_wait(&change);
}

static void *follow(void *number)
{
	long index = (long)number + 1;

	for (;;) {
		work_for_a_turn(index);
		for (bool last = false; !last;) {
			OK(sem_wait(&batons[index]));
			last = last_lap;
			OK(sem_post(&batons[(index + 1) % thread_count]));
		}
	}
	return NULL;
}

double time_hand_offs_between(int threads, void (*step)(long index))
{
	double spent = 0;
	long laps = 0;

	thread_count = CHECK(threads, <=, MOST_THREADS);
	work = step;
	EQ(pthread_barrier_init(&change, NULL, threads), 0);
	for (int i = 0; i < threads; i++)
		OK(sem_init(&batons[i], 0, 0));
	start_crowd(threads - 1, follow);
	for (int round = 0; round < ROUNDS; round++) {
		work_ends = now_us() + TURN_US;
		work_for_a_turn(0);
		double from = now_us();

		do {
			last_lap = now_us() >= from + TURN_US;
			OK(sem_post(&batons[1]));
			OK(sem_wait(&batons[0]));
			laps++;
		} while (!last_lap);
		spent += now_us() - from;
	}
	return spent / laps / threads;
}

static void hog(long index UNUSED)
{
	compute(100);
}

static double to_hand_offs(long threads)
{
	return time_hand_offs_between(threads, hog);
}

/* How late a sleep ends, while the others work. */
static atomic_bool finished;

static void *sleep_beside_work(void *arg)
{
	while (!finished) {
		double due = now_us() + PAUSE_US;

		sleep_until(due);
		if (due < work_ends)
			record(now_us() - due);
	}
	return arg;
}

static double to_computing(long threads)
{
	pthread_t sleeper = start(sleep_beside_work, 0);

	time_hand_offs_between(threads, hog);
	finished = true;
	join(sleeper);
	return mean();
}

const struct workload turn_workloads[] = {
	{ "turn_to_hand_offs", "us/hand-off", to_hand_offs, 8 },
	{ "turn_to_computing", "us", to_computing, 8 },
	{ 0 },
};
