/* For cases in which a crowd of threads must stay cheap. */
#pragma once
#include "skip.h"
#include <dirent.h>
#include <sched.h>
#include <semaphore.h>

enum { CROWD = 200, FEW = 30 };

static struct {
	pthread_t threads[CROWD];
	sem_t arrived, released;
	void (*before)(long index), (*after)(long index);
} crowd;

/* Has a child call `visit` for each task that it sees in this process, and sum the results. So the
 * runtime cannot shape the answer. */
static inline int sum_over_tasks(int (*visit)(pid_t task))
{
	char path[64];
	int ends[2], sum = 0;

	sprintf(path, "/proc/%d/task", getpid());
	OK(pipe(ends));
	pid_t child = OK(fork());

	if (!child) {
		DIR *tasks = (DIR *)CHECK(opendir(path), !=, NULL);

		for (struct dirent *entry; (entry = readdir(tasks));)
			sum += entry->d_name[0] == '.' ?
				       0 :
				       visit((pid_t)strtol(entry->d_name, NULL, 10));
		_exit(write(ends[1], &sum, sizeof sum) < 0);
	}
	EQ(read(ends[0], &sum, sizeof sum), sizeof sum);
	EQ(reap(child), 0);
	close(ends[0]), close(ends[1]);
	return sum;
}

static inline int count_one(pid_t task)
{
	return task > 0;
}

/* Under weft, the process comes down to fewer kernel threads than this. */
static inline void expect_kernel_threads_below(int bound)
{
	if (!getenv("WEFT_REQUIRE") || leases_are_forced())
		return;
	long until = now_ms() + 20000, count;

	while ((count = sum_over_tasks(count_one)) >= bound && now_ms() < until)
		sleep_ms(50);
	CHECK(count, <, bound);
}

static inline void take(sem_t *semaphore)
{
	while (sem_wait(semaphore))
		EQ(errno, EINTR);
}

static inline void *crowd_member(void *index)
{
	if (crowd.before)
		crowd.before((long)index);
	OK(sem_post(&crowd.arrived));
	take(&crowd.released);
	if (crowd.after)
		crowd.after((long)index);
	return NULL;
}

/* Starts the threads one after another. Each calls `before`, and parks. */
static inline void crowd_gather(void (*before)(long))
{
	crowd.before = before;
	OK(sem_init(&crowd.arrived, 0, 0));
	OK(sem_init(&crowd.released, 0, 0));
	for (int i = 0; i < CROWD; i++) {
		crowd.threads[i] = start(crowd_member, i);
		take(&crowd.arrived);
	}
}

/* Each calls `after`, and ends. */
static inline void crowd_release(void (*after)(long))
{
	crowd.after = after;
	for (int i = 0; i < CROWD; i++)
		OK(sem_post(&crowd.released));
	for (int i = 0; i < CROWD; i++)
		join(crowd.threads[i]);
}

static inline void crowd_stays_virtual(void (*before)(long), void (*after)(long))
{
	crowd_gather(before);
	expect_kernel_threads_below(FEW);
	crowd_release(after);
}

static inline void *idle_for_good(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static inline cpu_set_t present_cpu(void)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(OK(sched_getcpu()), &set);
	return set;
}
