/* cancel.h - ends a thread's waiting calls with ECANCELED while its `cancelled` flag is set.
 * The flag acts only where a call would park, and takes the path that a signal takes, so that what
 * has been transferred is reported. Whoever sets the flag then wakes the thread. */
#pragma once

#include "sched/thread.h"

/* A hook: would giving up this output lose data of other threads? */
extern bool (*cancel_spares_output)(struct thread *self);

/* Is the thread in a call, and a wait, that may be given up? */
bool cancel_applies(struct thread *self);

/* For a thread that is about to park, and will not if this is true. */
static inline bool thread_cancelled(struct thread *self)
{
	if (likely(!LOAD(&self->wait.cancelled, acquire)) || !cancel_applies(self))
		return false;
	self->wait.gave_up = true;
	return true;
}

/* At the end of every call: did cancellation cause this result? */
static inline bool cancel_explains(struct thread *self, long result)
{
	if (likely(!self->wait.gave_up))
		return false;
	self->wait.gave_up = false;
	return result == -EINTR || (result <= -ERESTARTSYS && result >= -ERESTARTNOHAND);
}
