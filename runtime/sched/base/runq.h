/* runq.h - a carrier's run queue: a lock-free ring that only its owner adds to, and from which
 * anybody takes. Zero is empty. */
#pragma once

#include "base/base.h"

#ifndef RUNQ_CAPACITY
#define RUNQ_CAPACITY 1024
#endif

struct thread;

struct runq {
	_Atomic uint32_t head, tail;
	struct thread *_Atomic slots[RUNQ_CAPACITY];
};

static inline uint32_t runq_length(struct runq *queue)
{
	uint32_t head = LOAD(&queue->head, acquire);

	return LOAD(&queue->tail, acquire) - head;
}

/* For the owner. False if the queue is full. */
static inline bool runq_push(struct runq *queue, struct thread *thread)
{
	uint32_t tail = LOAD(&queue->tail, relaxed);

	/* Acquire pairs with a taker's move of head, after which its slots may be written. */
	if (unlikely(tail - LOAD(&queue->head, acquire) == RUNQ_CAPACITY))
		return false;
	STORE(&queue->slots[tail % RUNQ_CAPACITY], thread, relaxed);
	/* Release hands the slot, and the thread's state, to takers. */
	STORE(&queue->tail, tail + 1, release);
	return true;
}

static inline struct thread *runq_pop(struct runq *queue)
{
	uint32_t head = LOAD(&queue->head, acquire);

	while (head != LOAD(&queue->tail, acquire)) {
		struct thread *thread = LOAD(&queue->slots[head % RUNQ_CAPACITY], relaxed);

		if (CAS(&queue->head, &head, head + 1))
			return thread;
	}
	return NULL;
}

/* A thread that is, or lately was, this far from the front. Good only as a hint. */
static inline struct thread *runq_peek(struct runq *queue, uint32_t place)
{
	return LOAD(&queue->slots[(LOAD(&queue->head, relaxed) + place) % RUNQ_CAPACITY], relaxed);
}

/* Moves the older half of `victim` to the caller's own, empty, queue. Returns how many. */
static inline uint32_t runq_steal(struct runq *own, struct runq *victim)
{
	uint32_t tail = LOAD(&own->tail, relaxed), head, count;

	do {
		head = LOAD(&victim->head, acquire);
		count = LOAD(&victim->tail, acquire) - head;
		/* More than the capacity means that head has moved on, and the exchange will fail.
		 */
		count = MIN(count - count / 2, RUNQ_CAPACITY / 2);
		if (!count)
			return 0;
		for (uint32_t i = 0; i < count; i++)
			STORE(&own->slots[(tail + i) % RUNQ_CAPACITY],
			      LOAD(&victim->slots[(head + i) % RUNQ_CAPACITY], relaxed), relaxed);
	} while (!CAS(&victim->head, &head, head + count));
	STORE(&own->tail, tail + count, release);
	return count;
}
