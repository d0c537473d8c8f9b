/* lock.h - what the `locks` view knows of one futex word.
 *
 * Every wait is counted, but only some come with a stack, and those share out the total. Whoever
 * wakes a lock's waiters has held it, and is charged with the time that they have slept since the
 * last wake. */
#pragma once

#include "trace/calls/lock_kind.h"

enum section { SECTION_WAITED, SECTION_HELD, SECTION_IDLE };

/* One word may serve as a lock and as an event, as a Java thread's does. */
struct lock_use {
	enum lock_kind kind;
	double sampled_count, sampled_ns;
	struct profile *stacks; /* NULL until it has one */
};

struct lock {
	uint64_t pid, address;
	char *variable; /* or NULL */
	bool is_named;
	bool has_other_waits; /* than those that look like a mutex's */
	bool is_handed_on;    /* a thread that was woken from it has woken the next */
	bool is_idle;	      /* by all stacks so far, also of past intervals */
	bool was_contended;   /* likewise, by any */
	uint32_t last_woken;
	uint32_t waiting, woken; /* threads in a wait, and those of them that are to return */
	uint64_t changed_at, uncharged_ns;

	/* Of this interval: */
	uint64_t count, ongoing, total_ns, max_ns, held_ns;
	struct lock_use contended, idle, held;
};

/* Prints the locks, or puts them in `json`. */
void locks_report(struct session *session, const GList *locks, json_t *json);
