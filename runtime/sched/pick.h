/* pick.h - which thread a carrier runs next.
 * A thread woken by the running one goes to the run-next slot, and wakes no other carrier: the
 * waker is mostly about to wait. Housekeeping keeps that slot, and the queue, from starving
 * everything else. */
#pragma once

#include "sched/carrier.h"
#include "sched/cputime.h"

void pick_enqueue(struct carrier *self, struct thread *t, bool next);
/* For a thread that gave way. */
void pick_requeue(struct carrier *self, struct thread *t, bool preempted);
/* Moves threads from the carrier's inbox and its node's queue to its own. */
void pick_from_node(struct carrier *self);
/* Could another thread use this carrier now? */
bool pick_others_wait(struct carrier *c);
struct thread *pick_slowly(struct kthread *k);
/* Thousands of threads in turn miss every cache, so this fetches the next ones' state ahead. */
void pick_prefetch(struct carrier *self);

static inline struct thread *pick_local(struct carrier *self)
{
	struct thread *t = NULL;

	if (LOAD(&self->run_next, relaxed))
		t = EXCHANGE(&self->run_next, NULL, acquire);
	if (t)
		return t;
	if (runq_length(&self->queue) > 2)
		pick_prefetch(self);
	return runq_pop(&self->queue);
}

/* Waits as long as it takes, and keeps `now`, in CPU ticks, up to date. */
static inline struct thread *pick_next(struct kthread *k, uint64_t *now)
{
	struct carrier *c = k->carrier;
	struct thread *t =
		likely(c && *now - c->housekeeping_at < HOUSEKEEPING_TICKS) ? pick_local(c) : NULL;

	if (likely(t))
		return t;
	t = pick_slowly(k);
	*now = cputime_freshen(k);
	return t;
}
