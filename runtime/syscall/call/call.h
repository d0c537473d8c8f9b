/* call.h - what every handler of a syscall uses. See sched/switch.h for what a
 * handler may return; its row says whether it runs as a fiber. */
#pragma once

#include "arch/user.h"
#include "io/pool.h"
#include "sched/kernel/promote.h"
#include "sched/wait.h"

/* An argument of the call in progress. */
#define ARG(self, index) ((self)->context.args[index])
#define INT_ARG(self, index) ((int)ARG(self, index))
#define POINTER_ARG(self, index) ((void *)ARG(self, index))
/* The one that an ARG_ bit of its row names. */
#define NAMED_ARG(self, bit) ARG(self, __builtin_ctz(bit))

/* The call as the program made it: on the carrier, or from a fiber on the pool. */
static inline long call_directly(struct thread *self)
{
	return thread_syscall(self, self->call, self->context.args);
}

static inline long call_on_pool(struct thread *self)
{
	return pool_syscall(self, self->call, self->context.args);
}

/* From a fiber: promotes the thread, then makes the call directly. */
static inline long call_promoted(struct thread *self, enum counter reason)
{
	long result = thread_promote(self, reason);

	return result ? result : call_directly(self);
}

static inline long call_promoted_as_listed(struct thread *self)
{
	return call_promoted(self, self->row->promotion);
}
