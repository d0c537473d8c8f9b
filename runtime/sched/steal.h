/* steal.h - where an idle carrier finds work: at carriers that share its cache, on its node, at a
 * full sibling, and then on the nearest NUMA node that has had more than it can run for a while. */
#pragma once

#include "numa/topology.h"
#include "sched/carrier.h"

/* Returns a thread, and may put more in the carrier's own queue. */
struct thread *steal(struct carrier *self, int64_t now);
/* Is there anything in the queues of the node or its carriers? */
bool steal_could_find_in(struct node *node);
/* There, or at a full sibling? */
bool steal_could_find(struct node *node);
/* Busy siblings never steal. So now and then a carrier offers one of them a thread that it would
 * queue. True if the thread has moved there. */
bool steal_offer(struct carrier *self, struct thread *t);
/* For a busy carrier, now and then: calls on another node if threads have long been waiting. */
void steal_note_backlog(struct carrier *c, int64_t now);
