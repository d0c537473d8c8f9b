/* node.h - what the carriers of one NUMA node share: two queues, and the list of idle ones. */
#pragma once

#include "sched/thread.h"

struct shared_queue {
	struct lock lock;
	_Atomic uint32_t length;
	struct thread *first, *last;
} CACHE_ALIGNED;

struct node {
	struct shared_queue ready; /* woken from outside a carrier, or spilled from one */
	struct shared_queue hogs;  /* preempted: they get at most half of a busy carrier */
	struct {
		struct lock lock;
		struct list sleepers;
		_Atomic uint32_t sleeper_count;
		_Atomic uint32_t searcher_count;
		struct carrier *_Atomic watcher;
	} idle CACHE_ALIGNED;
};

static inline uint32_t shared_queue_length(struct shared_queue *queue)
{
	return LOAD(&queue->length, seq_cst);
}

static inline void shared_queue_push(struct shared_queue *queue, struct thread *t)
{
	t->next = NULL;
	lock(&queue->lock);
	*(queue->first ? &queue->last->next : &queue->first) = t;
	queue->last = t;
	/* A full barrier: either a carrier going to sleep sees this, or the caller sees it asleep.
	 */
	FETCH(add, &queue->length, 1, seq_cst);
	unlock(&queue->lock);
}

/* Takes up to `most` threads, chained by `next`. */
static inline struct thread *shared_queue_take(struct shared_queue *queue, uint32_t most)
{
	if (!most || !shared_queue_length(queue))
		return NULL;
	lock(&queue->lock);
	uint32_t length = LOAD(&queue->length, relaxed), taken = MIN(most, length);
	struct thread *first = queue->first, *last = first;

	if (first) {
		for (uint32_t i = 1; i < taken; i++)
			last = last->next;
		queue->first = last->next;
		last->next = NULL;
		STORE(&queue->length, length - taken, relaxed);
	}
	unlock(&queue->lock);
	return first;
}
