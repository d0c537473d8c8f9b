/* idle.h - what a carrier does with an empty queue: poll, steal, then sleep.
 *
 * Of the sleepers, one may wait in the poller, and one per node is the watcher: while others run,
 * it wakes on a short timer and takes what a busy carrier has left waiting. */
#pragma once

#include "sched/carrier.h"

struct thread *idle_find_work(struct carrier *self);
void idle_wake_one(struct node *node);
void idle_stop_searching(struct carrier *self);
/* Polls for I/O, unless somebody is doing that or did less than `span` ago. */
void idle_poll_if_older(int64_t now, int64_t span, unsigned rounds);
/* False if every shared carrier is asleep. */
bool idle_any_awake(void);
/* The carrier that sleeps in the poller, or NULL. */
struct carrier *idle_poller(void);

/* There is work to spare: makes sure that some carrier comes looking. */
static inline void idle_notify(struct node *node)
{
	if (LOAD(&node->idle.sleeper_count, seq_cst) && !LOAD(&node->idle.searcher_count, seq_cst))
		idle_wake_one(node);
}
