/* starter.h - starts the threads that serve everybody: workers, and those for alarms and
 * descriptors.
 *
 * A new thread inherits its creator's priority, affinity, namespaces and rights, and what one task
 * has set is not for others. So a caller that may have changed any asks the starter, a thread that
 * runs nothing of the program's and outlasts the rest.
 *
 * If the first caller has such changes itself, the starter and its threads are makeshift. An
 * ordinary caller replaces that starter, and its workers then leave. */
#pragma once

#include "api/program.h"

/* What a thread is started for. It must last until `play` is called. */
struct role {
	void (*play)(struct role *role, bool is_makeshift);
};

/* After program_prepare(). */
int starter_start(struct role *role, size_t stack_size);

extern _Atomic bool starter_is_makeshift;

/* Replaces a makeshift starter, if the caller is fit to. */
void starter_review(void);
