/* headroom.h - every fd is the program's. A new file is never moved to another fd,
 * since closing the first would drop the process's record locks. So a few fds below the hidden
 * ones are kept free, and a hidden descriptor moves before the program reaches it. When there is
 * nowhere to go, the poller is given up and waits fall back to the pool, until the program has
 * closed enough.
 * Context: fibers, with no lock held. */
#pragma once

#include "sched/thread.h"

/* Takes a hidden fd away from the runtime, and leaves it closed. */
void headroom_vacate(struct thread *self, int fd);
/* Before a call that takes the lowest free fd from `first` on. */
void headroom_prepare_from(struct thread *self, int first);
/* After EMFILE: frees an fd from `first` on. True if the call is worth repeating. `misses`
 * starts at 0. */
bool headroom_reclaim(struct thread *self, int first, unsigned *misses);
/* Does no fd seem free? One that is hidden counts as taken. */
bool headroom_is_exhausted(void);
/* The kernel has given the program `fd`, for a file of any kind. */
void headroom_admit(struct thread *self, int fd);
/* The program has put a file at `fd`, or closed `count` files. */
void headroom_note_use(struct thread *self, int fd);
void headroom_note_closed(struct thread *self, unsigned count);
/* After a call that may have made descriptors which the runtime has not been told of. */
void headroom_note_unseen(struct thread *self);
/* Makes the thread's dup2 or dup3 while the runtime has no low fd in passing. */
long headroom_replace(struct thread *self, long (*call)(struct thread *self));

/* A passed descriptor that finds no fd is lost, with no second try. So a call that may bring
 * `count` of them claims headroom first, unless that is ample and the call cannot wait. `own` is
 * the fd that the call is listed with, or -1. */
enum { ALL_FDS = 1 << 30 }; /* a count that leaves nothing hidden below the limit */
bool headroom_is_ample(int count);
void headroom_claim(struct thread *self, int count, int own);
void headroom_release(int count);
/* For a call that could not wait on the poller. True if that was overdue, and is open now. */
bool headroom_restore_poller(struct thread *self);

/* Makes the promoted thread's call, which gives it a table of its own, with nothing hidden. Takes
 * over `table`, the record of that. */
long headroom_unshare(struct thread *self, struct lineage *table);
/* The length that the kernel's table would have without hidden descriptors. */
int headroom_table_size(void);
/* The soft RLIMIT_NOFILE. */
int descriptor_limit(void);
