/* probe.h - what the kernel says about a thread's stack and the process's memory. */
#pragma once

#include <stdbool.h>

#include "check.h"

enum { PAGE = 4096, KIB = 1024, SMALL_STACK = 64 * KIB };

struct stack {
	char *low;
	size_t size, guard;
};

static inline struct stack stack_of(pthread_t thread)
{
	struct stack stack;
	pthread_attr_t attr;

	EQ(pthread_getattr_np(thread, &attr), 0);
	EQ(pthread_attr_getstack(&attr, (void **)&stack.low, &stack.size), 0);
	EQ(pthread_attr_getguardsize(&attr, &stack.guard), 0);
	EQ(pthread_attr_destroy(&attr), 0);
	return stack;
}

static inline bool is_readable(const char *address)
{
	return !access(address, F_OK) || errno != EFAULT;
}

static inline void check_guard(struct stack stack)
{
	for (size_t below = PAGE; below <= stack.guard; below += PAGE)
		EQ(is_readable(stack.low - below), false);
	EQ(is_readable(stack.low), true);
}

static inline long status_kib(const char *key)
{
	FILE *file = fopen("/proc/self/status", "re");
	char line[256];
	long value = -1;

	while (fgets(line, sizeof(line), file))
		if (strncmp(line, key, strlen(key)) == 0)
			value = strtol(line + strlen(key), NULL, 10);
	fclose(file);
	return OK(value);
}

static inline long footprint(void)
{
	return (status_kib("VmRSS:") + status_kib("VmPTE:")) * KIB;
}

/* Returns pthread_create's error. */
static inline int start_sized(pthread_t *thread, size_t size, size_t guard, void *(*body)(void *))
{
	pthread_attr_t attr;

	EQ(pthread_attr_init(&attr), 0);
	EQ(pthread_attr_setstacksize(&attr, size), 0);
	EQ(pthread_attr_setguardsize(&attr, guard), 0);
	int error = pthread_create(thread, &attr, body, NULL);

	EQ(pthread_attr_destroy(&attr), 0);
	return error;
}

/* For programs that are only run under weft, but might pass without it. */
static inline void *require_virtual(void *unused)
{
	CHECK(gettid(), >=, 1 << 22); /* past any id of the kernel's */
	return unused;
}

static inline void *do_nothing(void *unused)
{
	return unused;
}
