/* closing.h - a call goes on with its file when the fd is closed, as in the kernel.
 * Mostly the call moves to an orphan, a hidden duplicate. That takes an fd, and its close drops
 * the process's record locks on the inode. Where either would show, the call is evicted instead: it
 * blocks in the kernel, which holds the file without an fd, and the close waits until it does.
 * Context: fibers, with no lock held. */
#pragma once

#include "sched/thread.h"

/* Before one of the program's fds is closed or replaced. True if that has made an orphan.
 * Until closing_finish() the fd is fenced: a call that is made in pieces must not begin, since they
 * could go to two files. */
bool closing_prepare(struct thread *self, int fd);
void closing_finish(int fd);
/* Evicts the calls on an orphan, and closes it. */
void closing_evict_orphan(struct thread *self, int fd);
/* Does the thread's call sleep in the kernel? That has then looked up its fds. */
bool closing_finds_asleep(struct thread *self, const struct thread *t);
/* Before a record lock is taken through `fd`. */
void closing_precede_lock(struct thread *self, int fd);
