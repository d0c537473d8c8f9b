/* room.h - every descriptor number is the program's. A hidden descriptor moves when the program
 * wants its number. When there is nowhere to go, the poller and the file ring are given up and
 * waits fall back to the pool, until the program has closed enough.
 * Context: coroutines, with no lock held. */
#pragma once

#include "sched/thread.h"

/* Takes a hidden number away from the runtime. It may be left open: the caller replaces it. */
void room_take(struct thread *self, int fd);
/* Likewise, but leaves it closed. */
void room_free(struct thread *self, int fd);
/* After EMFILE: frees a number from `first` on. True if the call is worth repeating. `misses`
 * starts at 0. */
bool room_make(struct thread *self, int first, unsigned *misses);
/* The kernel has given the program `fd` as the lowest free number from `first` on. Returns the
 * number that the file has now, which is lower if the kernel passed over a hidden one. */
int room_settle(struct thread *self, int fd, int first);
/* The program has put a file at `fd`, or closed `count` files. */
void room_note_use(int fd);
void room_note_closed(struct thread *self, unsigned count);
/* Makes the promoted thread's call, which gives it a table of its own, with nothing hidden. */
long room_unshare(struct thread *self);
/* The length that the kernel's table would have without hidden descriptors. */
int room_table_size(void);
/* The soft RLIMIT_NOFILE. */
int descriptor_limit(void);
