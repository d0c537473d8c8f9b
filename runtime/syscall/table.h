/* table.h - the way into the syscall layer. */
#pragma once

#include "sched/thread.h"

/* The syscall hook, and its body for a thread that has stopped at a call. */
struct context *syscall_enter(struct context *caller);
long syscall_dispatch(struct thread *self);
