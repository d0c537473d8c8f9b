/* room.h - every descriptor number is the program's. A new file is never moved to another number,
 * since closing the first would drop the process's record locks. So a few numbers below the hidden
 * ones are kept free, and a hidden descriptor moves before the program reaches it. When there is
 * nowhere to go, the poller is given up and waits fall back to the pool, until the program has
 * closed enough.
 * Context: coroutines, with no lock held. */
#pragma once

#include "sched/thread.h"

/* Takes a hidden number away from the runtime, and leaves it closed. */
void room_free(struct thread *self, int fd);
/* Before a call that takes the lowest free number from `first` on. */
void room_prepare_from(struct thread *self, int first);
/* After EMFILE: frees a number from `first` on. True if the call is worth repeating. `misses`
 * starts at 0. */
bool room_make(struct thread *self, int first, unsigned *misses);
/* Does no number seem free? One that is hidden counts as taken. */
bool room_is_exhausted(void);
/* The kernel has given the program `fd`, for a file of any kind. */
void room_admit(struct thread *self, int fd);
/* The program has put a file at `fd`, or closed `count` files. */
void room_note_use(struct thread *self, int fd);
void room_note_closed(struct thread *self, unsigned count);
/* Makes the thread's dup2 or dup3 while the runtime has no low number in passing. */
long room_replace(struct thread *self, long (*call)(struct thread *self));

/* A passed descriptor that finds no number is lost, with no second try. So a call that may bring
 * `count` of them claims room first, unless that is ample and the call cannot wait. `own` is the
 * number that the call is listed with, or -1. */
bool room_is_ample(int count);
void room_claim(struct thread *self, int count, int own);
void room_release(int count);

/* Makes the promoted thread's call, which gives it a table of its own, with nothing hidden. */
long room_unshare(struct thread *self);
/* The length that the kernel's table would have without hidden descriptors. */
int room_table_size(void);
/* The soft RLIMIT_NOFILE. */
int descriptor_limit(void);
