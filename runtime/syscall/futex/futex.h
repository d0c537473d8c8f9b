/* futex.h - what the futex calls share with each other, and with thread exit. */
#pragma once

#include "syscall/futex/futex_table.h"
#include "syscall/futex/shared_ranges.h"

enum futex_kind {
	FUTEX_KIND_PLAIN,
	FUTEX_KIND_LOCK,	/* is woken as the owner of a priority-inheriting lock */
	FUTEX_KIND_ONE_OF_MANY, /* is plain, and part of a futex_waitv call */
	FUTEX_KIND_TO_REQUEUE,	/* is to be moved to such a lock */
};

static inline bool futex_waiter_is_plain(const struct futex_waiter *waiter)
{
	return waiter->kind == FUTEX_KIND_PLAIN || waiter->kind == FUTEX_KIND_ONE_OF_MANY;
}

/* Like futex_next(). With and without the private flag, one word is two futexes. */
static inline struct futex_waiter *futex_next_alike(struct futex_part *part, const uint32_t *word,
						    bool shared, struct futex_waiter *after)
{
	do
		after = futex_next(part, word, after);
	while (after && unlikely(after->is_shared != shared));
	return after;
}

/* What a waiter's word held, and whether it is named without the private flag. A requeue changes
 * both. The first is kept where the call's result will go, since a thread's record has no room. */
static inline void futex_expect(struct thread *t, uint32_t value, bool shared)
{
	t->context.result = value;
	t->futex.is_shared = shared;
}

static inline uint32_t futex_expected(const struct thread *t)
{
	return (uint32_t)t->context.result;
}

static inline bool futex_waits_shared(const struct thread *t)
{
	return t->futex.is_shared;
}

/* futex.c */
/* Wakes up to `most`, in the table and in the kernel. `shared`: without the private flag. */
long futex_wake(uint32_t *word, int most, uint32_t bitset, bool shared);
long futex_wake_locked(struct futex_part *part, uint32_t *word, int most, uint32_t bitset,
		       bool shared);
void futex_release_waiter(struct futex_part *part, struct futex_waiter *waiter);
/* After wait_begin() and futex_expect(), on a word that no other process can see. */
long futex_wait(struct thread *self, uint32_t *word, uint32_t bitset);
/* Its first half. Returns 0 once the thread is in the table. */
long futex_enqueue_if_equal(struct thread *self, uint32_t *word, uint32_t bitset,
			    enum futex_kind kind);
/* For a thread that is in the table and has begun its wait. */
long futex_keep_waiting(struct thread *self);
/* Takes it out. Returns the call's result, given what wait_check() said. */
long futex_end_wait(struct thread *self, long over);
/* The result of a wait that a signal has ended. */
long futex_interruption(struct thread *self);

/* outsiders.c */
/* From a fiber: a wait on a word in shared memory. */
long futex_call_on_pool(struct thread *self);

/* requeue.c */
struct requeue {
	uint32_t *from, *to;
	int most_woken, most_moved;
	long expected;			   /* negative if the word is not to be compared */
	bool from_is_shared, to_is_shared; /* named without the private flag */
	bool to_lock;
	/* Not for the caller to set: */
	bool leaves_table;
	uint32_t held_by_to;
};

/* The request must be that of the call in progress. */
long futex_requeue(struct thread *self, struct requeue request);
long futex_wake_and_operate(struct thread *self, bool shared);

/* futex2.c */
void futex_release_one_of_many(struct futex_waiter *waiter);

/* futex_pi.c */
long futex_lock_pi(struct thread *self, uint32_t *word, bool only_try);
long futex_unlock_pi(struct thread *self, uint32_t *word);
long futex_wait_for_requeue(struct thread *self, uint32_t *word);
long futex_requeue_pi(const struct requeue *request);
/* From a fiber, for a word in shared memory. */
long futex_pi_shared(struct thread *self, int command);
/* Gives the lock to the first waiter, if the word still holds that id. */
void futex_pi_owner_died(uint32_t *word, pid_t left_in_word);
/* Once the thread has released its id: likewise for the locks that were not on its robust list. */
void futex_pi_thread_exits(struct thread *self, pid_t id);
/* The thread that `self` waits for in the end, through such locks. Itself if there is none. */
struct thread *futex_last_owner(struct thread *self);

/* lending.c */
/* For a thread that is in the table. */
bool lending_is_due(struct thread *self);
/* A fiber, in place of futex_keep_waiting(). */
long lending_wait(struct thread *self);
/* The calling thread has given up a lock, or waits for one: its lenders must look again. It may
 * lose the CPU here, so hold no lock. */
void lending_release(void);

/* robust.c */
void robust_list_release(struct thread *self);
