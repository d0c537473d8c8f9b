/* Counts the basic blocks that the checked build of the runtime runs, on all its kernel threads. On
 * kernel threads every count is 0. */
#pragma once

#include "check.h"
#include <dlfcn.h>
#include <limits.h>

static inline int counts_steps(void)
{
	return getenv("WEFT_REQUIRE") != NULL;
}

static inline long steps_of(void (*work)(long), long argument)
{
	static _Atomic long steps;
	_Atomic long *_Atomic *into = dlsym(RTLD_DEFAULT, "weft_steps_into");

	EQ(into != NULL, counts_steps());
	steps = 0;
	if (into)
		*into = &steps;
	work(argument);
	if (into)
		*into = NULL;
	return CHECK(steps, >=, counts_steps());
}

/* Idle carriers and the monitor take steps as time passes, so the fewest are nearest the truth. */
static inline long fewest_steps(int tries, void (*work)(long), long argument)
{
	long fewest = LONG_MAX;

	while (tries--) {
		long steps = steps_of(work, argument);

		fewest = steps < fewest ? steps : fewest;
	}
	return fewest;
}

static inline void check_flat(const char *what, long with_few, long with_many)
{
	dprintf(2, "%s: %ld steps with few, %ld with many\n", what, with_few, with_many);
	CHECK(with_many, <=, 2 * with_few);
}

static inline pthread_t start_small(void *(*function)(void *), long argument)
{
	pthread_attr_t small;
	pthread_t t;

	EQ(pthread_attr_init(&small), 0);
	EQ(pthread_attr_setstacksize(&small, 64 << 10), 0);
	EQ(pthread_create(&t, &small, function, (void *)argument), 0);
	return t;
}
