/* traps.h - the syscall instructions of a process that reach the runtime by a signal. */
#pragma once

#include "process/target.h"

struct trap_site {
	uint64_t address, traps;
	unsigned call; /* the last that it made */
};

/* An array of struct trap_site, with totals. */
GArray *trap_sites_read(const struct target *target);
/* Those that have trapped since `before`, with what they have added, the busiest first. */
GArray *trap_sites_since(const struct target *target, const GArray *before);
