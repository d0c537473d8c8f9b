/* window.h - what a process under weft does in a span of time. */
#pragma once

#include "process/target.h"

struct window {
	double seconds, cpu_ns;
	double starved_ns;	/* that a carrier has waited for a CPU, on average */
	double calls, io_calls; /* the program's own syscalls, and those of them that do I/O */
	double virtual_switches, kernel_switches, traps;
};

/* Waits for `span`, and adds what happened to `sum`. Returns the snapshot at its end. Dies if the
 * process goes. */
struct snapshot *window_add(struct window *sum, struct target *target, int64_t span);
