/* poll_set.h - who polls a node's epoll set, and when. Nodes may share one.
 *
 * Up to two idle carriers sleep in a set (idle.h says which). While one does, nobody else need
 * poll. The polling itself is the poll hook's. */
#pragma once

#include "sched/carrier.h"

enum { SHORT_QUEUE = 16 };

/* Waits for events until the deadline. True if it has left some with the kernel. */
bool poll_set_poll(struct node *node, int64_t deadline);
void poll_set_note_poll(struct carrier *self, int64_t now);
/* For a busy carrier: polls its set, unless it did less than `span` ago or a sleeper does. If that
 * leaves it little to do, it takes over threads from a sibling that cannot keep up. True if it has
 * polled, and left no events. */
bool poll_set_poll_in_passing(struct carrier *self, int64_t now, int64_t span, unsigned rounds);
/* For others: polls the node's set, unless anybody did less than `span` ago. True if it has. */
bool poll_set_poll_if_older(struct node *node, int64_t now, int64_t span);
/* Do busy carriers poll the node's set so often that it needs no sleeper? */
bool poll_set_is_served(struct node *own, int64_t now);

/* Returns the carrier's place among the sleepers, which it clears afterwards; NULL if none is free.
 */
struct carrier *_Atomic *poll_set_take_place(struct carrier *self);
bool poll_set_has_sleeper(const struct node *node);
/* Is it one of the sleepers? */
bool poll_set_holds(const struct carrier *c);
/* Makes the sleepers of all sets look around. */
void poll_sets_ring(void);
