/* How many kernel threads the process has, whatever weft shows it. */
#pragma once
#include "check.h"

/* The first line of `sched`, which weft does not rewrite, has the kernel's own count. */
static inline long count_kernel_threads(void)
{
	char text[128] = "";
	int fd = OK(open("/proc/self/sched", O_RDONLY));
	OK(read(fd, text, sizeof text - 1));
	OK(close(fd));
	return CHECK(strtol(strstr(text, "#threads:") + strlen("#threads:"), NULL, 10), >, 0);
}
