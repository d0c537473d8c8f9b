/* thrift.h - judges from a node's load whether one carrier is enough for it. idle.h says what a
 * thrifty node does. */
#pragma once

#include "sched/carrier.h"

/* After a run of so many ticks, unless it was brief. */
static inline void thrift_note_run(struct carrier *c, uint64_t ran)
{
	uint64_t ticks = MIN(ran, 1UL << 28); /* far from an overflow */

	STORE(&c->idle.squared_runs, LOAD(&c->idle.squared_runs, relaxed) + ticks * ticks, relaxed);
}

/* For the monitor, at each review. */
void thrift_review(struct node *node, int64_t now);
