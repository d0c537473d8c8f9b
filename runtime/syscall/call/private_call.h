/* private_call.h - how the library's program-side code runs a function inside the runtime, where it
 * cannot be preempted. The function is a plain call, as in sched/switch.h, and finds its own
 * arguments from the second on. */
#pragma once

#include "sched/switch.h"

typedef long private_function(struct thread *self);

/* Only while weft is active. */
static inline long private_call(private_function *function, long a, long b, long c)
{
	return arch_program_syscall(PRIVATE_CALL, (long)function, a, b, c, 0);
}

static inline long private_call_dispatch(struct thread *self)
{
	return ((private_function *)self->context.args[0])(self);
}
