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

static inline long call_fragile(struct thread *self)
{
	return pool_syscall_fragile(self, self->call, self->context.args);
}

/* From a fiber: promotes the thread, then makes the call directly. One that fails has set nothing,
 * so the promotion need not last. */
static inline long call_promoted(struct thread *self, enum counter reason)
{
	pid_t id = LOAD(&self->id, relaxed);
	long result = thread_promote_for_call(self, id, reason);

	if (result < 0)
		return result;
	result = call_directly(self);
	if (!sys_failed(result))
		thread_promote(self, reason);
	thread_end_promoted_call(id);
	return result;
}

static inline long call_promoted_as_listed(struct thread *self)
{
	return call_promoted(self, self->row->promotion);
}
