/* futex.h - what the futex calls share with each other, and with thread exit. */
#pragma once

#include "syscall/futex/futex_table.h"

enum futex_kind {
	FUTEX_KIND_PLAIN,
	FUTEX_KIND_LOCK,	/* is woken as the owner of a priority-inheriting lock */
	FUTEX_KIND_ONE_OF_MANY, /* is plain, and part of a futex_waitv call */
	FUTEX_KIND_TO_REQUEUE,	/* is to be moved to such a lock */
};

/* futex.c */
/* Wakes up to `most`; if `shared`, also those that wait in the kernel. */
long futex_wake(uint32_t *word, int most, uint32_t bitset, bool shared);
/* For a thread that is in the table and has begun its wait. */
long futex_keep_waiting(struct thread *self);
void futex_release_waiter(struct futex_part *part, struct futex_waiter *waiter);

/* For a thread that has begun its wait, on a word that no other process can see. */
long futex_wait(struct thread *self, uint32_t *word, uint32_t expected, uint32_t bitset,
		enum futex_kind kind);
/* `expected` is negative if the word is not to be compared. */
long futex_requeue(uint32_t *from, uint32_t *to, int most_woken, int most_moved, long expected,
		   bool to_lock);

/* futex2.c */
void futex_release_one_of_many(struct futex_waiter *waiter);

/* futex_pi.c: there are no priorities among virtual threads, so these are fair locks. */
long futex_lock_pi(struct thread *self, uint32_t *word, bool only_try);
long futex_unlock_pi(struct thread *self, uint32_t *word);
long futex_requeue_pi(struct futex_part *parts[2], uint32_t *from, uint32_t *to, int most_moved);
/* The word says that its owner has died: gives the lock to the first waiter. */
void futex_pi_owner_died(uint32_t *word);

/* robust.c */
void robust_list_release(struct thread *self);

/* The ids of a thread that works on a lock which the kernel must understand. */
struct lock_identity {
	uint32_t *at; /* where glibc keeps the id; NULL if it needs no change */
	pid_t usual, real;
};

/* A private call, with the lock word and a struct lock_identity to fill in. */
long robust_prepare_lock(struct thread *self);

/* mappings.c */
void mappings_import(void);
/* False only if no other process can see this address. */
bool mapping_is_shared(const void *address);
