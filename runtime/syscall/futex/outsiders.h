/* outsiders.h - those who use the process's private futex words through the kernel, and never see
 * the table: children that share its memory, and the program's own rings.
 *
 * While there is one, a wake goes to the kernel too, and a waiter in the table is watchful: it
 * looks at its word now and then, and moves its wait into the kernel if that goes on. To move is to
 * wait afresh, as the kernel does after a signal. Each moved wait takes a kernel thread, so there
 * is a bound; past it a waiter keeps looking, and so learns of any wake that changed the word. If
 * the outsider's words are not known, it also ends its wait after a second. */
#pragma once

#include "sched/thread.h"

struct io_uring_params;

enum outsider {
	OUTSIDER_POSSIBLE, /* waits stay in the table unless they are long */
	OUTSIDER_LIKELY,   /* waits move at once; only a promoted thread may announce one */
};

/* Holds FUTEX_WATCH_ON while waiters must be watchful. */
extern _Atomic uint64_t futex_watch;
enum { FUTEX_WATCH_ON = 1 }; /* if that is all, nobody waits in the kernel */

static inline bool futex_is_watched(void)
{
	return unlikely(LOAD(&futex_watch, seq_cst) & FUTEX_WATCH_ON);
}

static inline bool futex_kernel_has_waiters(void)
{
	return unlikely(LOAD(&futex_watch, seq_cst) > FUTEX_WATCH_ON);
}

/* outsiders.c */
/* Before it can use a word. */
void outsider_arrives(enum outsider kind);
void outsider_leaves(enum outsider kind);
/* A likely one is about to wake this word's waiters, which have moved when this returns. */
void outsider_names(uint32_t *word);
/* For one whose end is never known. */
void outsider_stays(enum outsider kind);
/* Around a clone with CLONE_VM and without CLONE_THREAD. The second is due when the clone fails,
 * when it returns from CLONE_VFORK, or else when the child has ended; then `parent` may be NULL. */
void outsider_child_begins(struct thread *parent, uint64_t flags);
void outsider_child_ends(struct thread *parent, uint64_t flags);
/* Like futex_is_watched(), but ends a watch that is no longer needed. */
bool futex_watch_goes_on(void);
/* A fiber, for a plain waiter in the table. */
long futex_wait_watchfully(struct thread *self);
/* From a fiber: a wait in the kernel that this process's wakes reach. */
long futex_wait_in_kernel(struct thread *self, long number, const long args[6]);
/* A fiber, for a call with an operation or flags that are newer than the table. */
long futex_call_as_outsider(struct thread *self);

/* rings.c: a ring is an outsider once it is given a futex operation, or if that cannot be seen. */
void rings_note_setup(int fd, const struct io_uring_params *parameters);
void rings_note_mapping(int fd, uint64_t offset, uintptr_t address);
/* Before io_uring_enter. It distrusts the descriptors if the ring does more than use files. */
void rings_inspect(struct thread *self);
