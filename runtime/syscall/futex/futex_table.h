/* futex_table.h - the waiters on futex words, in order of arrival for each word.
 * The table is in parts, each with a lock and a hash table that grows with its waiters. */
#pragma once

#include "sched/thread.h"

struct futex_part;

struct futex_part *futex_lock(const uint32_t *word);
/* Locks both words' parts, which may be one. */
void futex_lock_pair(const uint32_t *first, const uint32_t *second, struct futex_part *parts[2]);
void futex_unlock(struct futex_part *part);
void futex_unlock_pair(struct futex_part *parts[2]);

void futex_enqueue(struct futex_part *part, struct futex_waiter *waiter, uint32_t *word);
/* Enqueues the calling thread: as in the kernel, ahead of those of lower real-time priority. */
void futex_enqueue_self(struct futex_part *part, struct thread *self, uint32_t *word);
/* Leaves the waiter's `word` as it is: clearing that lets the waiter go on. */
void futex_dequeue(struct futex_part *part, struct futex_waiter *waiter);
/* The waiter on `word` that follows `after`, or the first if that is NULL. */
struct futex_waiter *futex_next(struct futex_part *part, const uint32_t *word,
				struct futex_waiter *after);
/* Takes the waiter out, wherever it has been moved. Returns its word, or NULL if it was woken. */
uint32_t *futex_withdraw(struct futex_waiter *waiter);
