/* idle.h - what a carrier does with an empty queue: poll, steal, then sleep.
 *
 *   RUNNING   -> LOOKING    its queue is empty: it polls and steals
 *   LOOKING   -> ASLEEP     it found nothing: it joins its node's sleepers, then looks once more
 *   ASLEEP    -> SEARCHING  it is rung, or its timer or an event wakes it
 *   SEARCHING -> RUNNING    it found a thread, and wakes another sleeper if there is more
 *   SEARCHING -> ASLEEP     it found nothing
 *
 * Whoever queues work wakes a sleeper unless one is searching already. Both sides write and then
 * read, with full barriers, so either the sleeper sees the work or the waker sees the sleeper.
 *
 * Of a node's sleepers, one may wait in its poll set, and one is the balancer: while others run, it
 * wakes on a short timer and takes what a busy carrier has left waiting. A guest's carriers poll
 * too, but nobody relies on that.
 *
 * In a *quiet* node, a second sleeper may wait in the set. A carrier that gets up for one thread
 * then wakes nobody, neither a balancer nor the monitor.
 *
 * In a *thrifty* node one carrier can do all the work. While it is up, nobody is woken for a short
 * queue, and the sleepers neither poll nor balance. The monitor ticks, and ends that when the
 * carrier stays up.
 *
 * A node with no sleeper is *full*. It calls on a sibling's, and a sibling's balancer watches it.
 * Only full siblings are robbed, and only while SEARCHING. That needs no barrier: the work gets
 * done without them. */
#pragma once

#include "sched/carrier.h"

/* After a shorter one, a carrier's polling would have spared the sleep and the wake. */
#define LONG_LULL (120 * MICROSECOND)

/* A thread that waits for so long between runs hardly notices a turn in a short queue. */
#define LONG_WAIT (400 * MICROSECOND)

#define MONITOR_TICK (2 * MILLISECOND)
#define MONITOR_DOZE (20 * MILLISECOND)

struct thread *idle_find_work(struct carrier *self);
/* For a carrier that has got up without one, and now has a second thread to run. */
void idle_call_balancer(struct carrier *self);
void idle_wake_one(struct node *node);
void idle_wake_despite_thrift(struct node *node);
/* For the monitor: only so long a queue is worth a second carrier. 0 ends the thrift. */
void idle_set_thrift(struct node *node, unsigned backlog);
/* For a carrier that is not on duty. Returns once it is again, and never if it is dismissed. */
void idle_sit_out(struct carrier *self);

/* False if every carrier is asleep. */
bool idle_any_awake(void);

/* Set by the monitor while it does not tick. */
extern struct kthread *_Atomic sleeping_monitor;
/* It will look at the carriers within MONITOR_DOZE, even if nobody notifies it. */
extern _Atomic bool monitor_dozes;

/* There is something for the monitor to watch again. */
static inline void monitor_notify(void)
{
	struct kthread *k = LOAD(&sleeping_monitor, seq_cst);

	if (k && EXCHANGE(&sleeping_monitor, NULL, relaxed))
		kthread_ring(k);
}

/* There is work to spare: makes sure that some carrier comes looking, perhaps from a sibling. */
static inline void idle_notify(struct node *node)
{
	if (!LOAD(&node->idle.sleeper_count, seq_cst) &&
	    (likely(!node->siblings) || LOAD(&node->idle.searcher_count, relaxed) ||
	     !(node = node_sibling_with_sleepers(node))))
		return;
	if (!LOAD(&node->idle.searcher_count, seq_cst))
		idle_wake_one(node);
}

/* Queues a thread for any carrier of the node. */
static inline void idle_offer(struct node *node, struct thread *t)
{
	shared_queue_push(&node->ready, t);
	idle_notify(node);
}

/* For a carrier that has queued a thread. Siblings were called as its queue began to grow. */
static inline void idle_notify_of_queue(struct carrier *self)
{
	enum { BEGINNING = 3 };

	if (LOAD(&self->node->idle.sleeper_count, seq_cst) ||
	    (self->node->siblings && runq_length(&self->queue) <= BEGINNING))
		idle_notify(self->node);
}
