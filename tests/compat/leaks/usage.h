/* usage.h - how much the process holds, and a crowd of threads that comes and goes. */
#pragma once

#include <semaphore.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "../../scale/probe.h"
#include "skip.h"

enum { MIB = KIB * KIB, LARGEST_CROWD = 4000 };

static pthread_t crowd[LARGEST_CROWD];
static sem_t crowd_released;

static inline void *linger(void *unused)
{
	OK(sem_wait(&crowd_released));
	return unused;
}

/* Makes threads until there are `most` or one is refused, joins them, and returns their number. */
static inline int burst(int most, size_t stack_size)
{
	int made = 0, error = 0;

	OK(sem_init(&crowd_released, 0, 0));
	while (made < most && !(error = start_sized(&crowd[made], stack_size, PAGE, linger)))
		made++;
	EQ(error, made < most ? EAGAIN : 0);
	for (int i = 0; i < made; i++)
		OK(sem_post(&crowd_released));
	for (int i = 0; i < made; i++)
		join(crowd[i]);
	return made;
}

static inline void set_soft_limit(pid_t pid, int resource, rlim_t value)
{
	struct rlimit limit;

	OK(prlimit(pid, resource, NULL, &limit));
	limit.rlim_cur = value;
	OK(prlimit(pid, resource, &limit, NULL));
}

/* As prlimit(1) would. */
static inline void set_limit_from_outside(int resource, rlim_t value)
{
	pid_t child = OK(fork());

	if (!child) {
		set_soft_limit(getppid(), resource, value);
		_exit(0);
	}
	EQ(reap(child), 0);
}
