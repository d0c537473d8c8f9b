/* call.h - what every handler of a syscall uses. See sched/switch.h for what a
 * handler may return; the table says which run as coroutines. */
#pragma once

#include "arch/user.h"
#include "io/pool.h"
#include "sched/wait.h"

/* An argument of the call in progress. */
#define ARG(self, index) ((self)->context.args[index])
#define INT_ARG(self, index) ((int)ARG(self, index))
#define POINTER_ARG(self, index) ((void *)ARG(self, index))

/* The syscall hook, and its body for a thread that has stopped at a call. */
struct context *syscall_enter(struct context *caller);
long syscall_dispatch(struct thread *self);
/* The part of that after any seccomp filter. */
long syscall_route(struct thread *self);

/* The call as the program made it: on the carrier, or from a coroutine on the pool. */
static inline long call_directly(struct thread *self)
{
	return thread_syscall(self, self->call, self->context.args);
}

long call_on_pool(struct thread *self);

/* From a coroutine: promotes the thread, then makes the call directly. */
long call_promoted(struct thread *self, enum counter reason);
