/* How many kernel threads the process has, whatever weft shows it. */
#pragma once
#include "check.h"

/* The first line of `sched`, which weft does not rewrite, has the kernel's own count. */
static inline int open_kernel_thread_counter(void)
{
	return OK(open("/proc/self/sched", O_RDONLY));
}

static inline long count_kernel_threads_by(int counter)
{
	char text[128] = "";
	OK(pread(counter, text, sizeof text - 1, 0));
	return CHECK(strtol(strstr(text, "#threads:") + strlen("#threads:"), NULL, 10), >, 0);
}

static inline long count_kernel_threads(void)
{
	int counter = open_kernel_thread_counter();
	long count = count_kernel_threads_by(counter);
	OK(close(counter));
	return count;
}
