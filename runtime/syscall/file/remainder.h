/* remainder.h - finishes a transfer that a signal cut short, if that signal was not the thread's:
 * one of the runtime's own, or one that only passed through this kernel thread. The kernel restarts
 * a call only if it has moved nothing, and has no timeout. */
#pragma once

#include "sched/thread.h"

enum { LARGEST_TRANSFER = 0x7ffff000 };

/* In place of call_directly(), thread_syscall(), call_on_pool() and pool_syscall(). */
long call_directly_in_full(struct thread *self);
long syscall_in_full(struct thread *self, long number, const long args[6]);
long call_on_pool_in_full(struct thread *self);
long pool_syscall_in_full(struct thread *self, long number, const long args[6]);
