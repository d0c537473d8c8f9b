/* fd_alloc.h - fds as the program would see them with none hidden: a hidden one is
 * not open, and a new file gets the lowest fd that the program is not using. */
#pragma once

#include "io/fd/hidden.h"
#include "sched/thread.h"

/* Does the kernel look at the fd in this argument of the thread's call? */
bool call_uses_fd(const struct thread *self, unsigned argument);

/* Must the thread's call fail with EBADF? */
static inline bool call_names_hidden(const struct thread *self)
{
	for (unsigned which = self->row->fds; which; which &= which - 1)
		if (unlikely(descriptor_is_hidden((int)self->context.args[__builtin_ctz(which)])) &&
		    call_uses_fd(self, __builtin_ctz(which)))
			return true;
	return false;
}

/* From a fiber: the thread's call, which makes a descriptor no lower than `first`, or two. */
long create_from(struct thread *self, int first);
long create_pair(struct thread *self, int *ends, enum file_kind kind);
