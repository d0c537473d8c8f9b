/* carrier.h - the right to run virtual threads on one CPU, with their queue and timers: Go's P.
 *
 * A kernel thread holds a carrier, and only the holder adds to its queue. While the holder runs a
 * thread, which may get stuck anywhere, the carrier is released: whoever then swaps `released_by`
 * for NULL has it. That is the holder, to wake or switch, or the monitor, to pass it on. */
#pragma once

#include "base/options.h"
#include "sched/node.h"
#include "sched/runq.h"

#define BRIEF_TICKS clock_ticks_in(12 * MICROSECOND)
#define HOUSEKEEPING_TICKS clock_ticks_in(50 * MICROSECOND)

struct carrier {
	struct node *node;
	unsigned index;
	_Atomic uint16_t cache; /* the last-level cache of the CPU where it was last seen */
	uint64_t housekeeping_at, woke_others_at;
	int64_t hog_turn_at;
	struct operation *_Atomic batch;
	struct kthread *first_holder; /* has its ring, which cannot change hands */
	/* That one again, while it waits to have the carrier back. */
	struct kthread *_Atomic successor;

	struct thread *_Atomic run_next CACHE_ALIGNED;
	struct kthread *_Atomic holder, *_Atomic released_by;
	struct {
		struct link link;
		bool asleep; /* under the node's idle lock */
		bool searching, lull_was_brief;
		int64_t nap_span;
	} idle;
	struct {
		uint64_t switched_at;
		unsigned stalls;
	} seen; /* the monitor's own */

	struct runq queue CACHE_ALIGNED;
	struct wheel timers CACHE_ALIGNED;
};

extern struct carrier *carriers[MAX_CARRIERS]; /* topology.carrier_count of them, by node */

/* Only good for hints: the monitor may have taken it. NULL if the kernel thread has none. */
static inline struct carrier *carrier_self(void)
{
	return kthread_self()->carrier;
}

/* For a kernel thread that runs a thread. NULL if it has no carrier, or no longer has one. */
static inline struct carrier *carrier_acquire(struct kthread *self)
{
	struct kthread *expected = self;

	if (likely(self->carrier) && unlikely(!CAS(&self->carrier->released_by, &expected, NULL)))
		self->carrier = NULL;
	return self->carrier;
}

static inline void carrier_release(struct kthread *self)
{
	/* Hands the carrier's state to the monitor's exchange, and so to the next holder. */
	STORE(&self->carrier->released_by, self, release);
}

/* A kernel thread that never exits, and has the state that unpromoted threads have. */
static inline struct kthread *first_holder(void)
{
	return carriers[0]->first_holder;
}

static inline bool carrier_has_work(struct carrier *c)
{
	return LOAD(&c->run_next, relaxed) || runq_length(&c->queue);
}
