/* steal.h - where an idle carrier finds work: at carriers that share its cache, then on its node,
 * and then on the nearest node that has had more than it can run for a while. */
#pragma once

#include "numa/topology.h"
#include "sched/carrier.h"

/* Returns a thread, and may put more in the carrier's own queue. */
struct thread *steal(struct carrier *self, int64_t now);
/* Is there anything in the queues of the node or its carriers? */
bool steal_could_find(struct node *node);
/* For a busy carrier, now and then: calls on another node if threads have long been waiting. */
void steal_note_backlog(struct carrier *c, int64_t now);
