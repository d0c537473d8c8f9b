/* address_space.c - the calls that need address space, for which weft gives up what it has idle. */
#include "sched/kernel/limits.h"
#include "syscall/memory/calls.h"

long call_reclaiming(struct thread *self)
{
	long result = call_directly(self);

	if (likely(result != -ENOMEM))
		return result;
	/* Even with nothing idle: the monitor may have made room since the call failed. */
	limits_reclaim();
	return call_directly(self);
}

/* A refusal returns the old break. */
long call_brk(struct thread *self)
{
	long result = call_directly(self);

	if (likely(sys_failed(result) || (uintptr_t)result >= (uintptr_t)ARG(self, 0)))
		return result;
	limits_reclaim();
	return call_directly(self);
}
