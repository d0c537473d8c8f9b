/* futex.h - what the futex calls share with each other, and with thread exit. */
#pragma once

#include "syscall/futex_table.h"

enum futex_kind {
	FUTEX_KIND_PLAIN,
	FUTEX_KIND_LOCK,       /* is woken as the owner of a priority-inheriting lock */
	FUTEX_KIND_TO_REQUEUE, /* is to be moved to such a lock */
};

/* futex.c */
/* Wakes up to `most`; if `shared`, also those that wait in the kernel. */
long futex_wake(uint32_t *word, int most, uint32_t bitset, bool shared);
/* For a thread that is in the table and has begun its wait. */
long futex_keep_waiting(struct thread *self);
void futex_release_waiter(struct futex_part *part, struct futex_waiter *waiter);

/* futex_pi.c: there are no priorities among virtual threads, so these are fair locks. */
long futex_lock_pi(struct thread *self, uint32_t *word, bool only_try);
long futex_unlock_pi(struct thread *self, uint32_t *word);
long futex_requeue_pi(struct futex_part *parts[2], uint32_t *from, uint32_t *to, int most_moved);
/* The word says that its owner has died: gives the lock to the first waiter. */
void futex_pi_owner_died(uint32_t *word);

/* robust.c */
void robust_list_release(struct thread *self, pid_t id);

/* mappings.c */
void mappings_import(void);
/* False only if no other process can see this address. */
bool mapping_is_shared(const void *address);
