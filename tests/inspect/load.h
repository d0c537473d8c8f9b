/* load.h - what the programs that the tools are tried on have in common. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Keeps a function in the stack under its own name. */
#define LANDMARK __attribute__((noinline, noclone, no_icf))
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

static inline void check(bool ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(1);
	}
}

static inline long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}
