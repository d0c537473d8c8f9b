/* stack_calls.h - picks out the calls with which glibc manages a thread's stack, and answers them
 * from the arena. Each returns 0 or false if the call is for the kernel. */
#pragma once

#include "sched/thread.h"

long stack_calls_map(struct thread *self);
bool stack_calls_protect(struct thread *self);
bool stack_calls_mark(struct thread *self);
bool stack_calls_skip_advice(struct thread *self);
bool stack_calls_unmap(struct thread *self);

/* The handler for any other call that changes the range in its first two arguments. */
long call_on_range(struct thread *self);
