/* hooks.h - the scheduler's calls upward, set before any kernel thread starts. */
#pragma once

#include "base/base.h"

struct carrier;
struct thread;

extern struct sched_hooks {
	/* Wakes the threads whose I/O is ready, waiting until `deadline` (0: not at all) or a kick.
	 * Returns true if more may be ready. */
	bool (*poll)(int64_t deadline);
	void (*kick)(void);
	/* On a new carrier, before the program goes on. */
	void (*prepare_carrier)(struct carrier *self);
	/* Carries out the carrier's batch of operations. No thread's vectors are live. */
	void (*flush)(struct carrier *self);
	/* Hands a stuck carrier's batch back to its threads. */
	void (*abandon_batch)(struct carrier *stuck);

	/* Claims a signal for the calling thread. True if one will run a handler or end the
	 * process. */
	bool (*interrupted)(struct thread *self);
	/* On the way back to the program. */
	void (*deliver_signals)(struct thread *self);
	/* On the keeper, when the process may have new signals. */
	void (*route_signals)(void);
} sched_hooks;
