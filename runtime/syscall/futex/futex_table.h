/* futex_table.h - the waiters on futex words, in order of arrival for each word.
 * The table is in parts, each with a lock and a hash table that grows with its waiters.
 * No word is read under such a lock: its page may be slow, and the part has other words. */
#pragma once

#include "sched/thread.h"

struct futex_part;

struct futex_part *futex_lock(const uint32_t *word);
/* Locks the word's part, as if at a moment when the word held `expected`. On -EAGAIN or -EFAULT it
 * is not locked. */
long futex_lock_if_equal(const uint32_t *word, uint32_t expected, struct futex_part **part);
/* Locks both words' parts, which may be one. Unless `expected` is negative, likewise. */
long futex_lock_pair(const uint32_t *first, const uint32_t *second, long expected,
		     struct futex_part *parts[2]);
void futex_unlock(struct futex_part *part);
void futex_unlock_pair(struct futex_part *parts[2]);

/* Whoever may wake or move waiters calls this, even if there are none. */
void futex_note_wake(struct futex_part *part);

/* Priority-inheriting locks change a word and its waiters together. While a word is claimed,
 * nobody else adds or removes waiters of their kinds on it. Claim two in order of address. */
struct futex_claim {
	struct link link;
	const uint32_t *word;
};

void futex_claim(struct futex_claim *claim, const uint32_t *word);
void futex_unclaim(struct futex_claim *claim);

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
