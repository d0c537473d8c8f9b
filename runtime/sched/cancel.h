/* cancel.h - ends a thread's waiting calls with ECANCELED while its `cancelled` flag is set.
 * The flag acts only where a call would park, and takes the path that a signal takes, so that what
 * has been transferred is reported. Whoever sets the flag then wakes the thread. */
#pragma once

#include "sched/thread.h"

/* Is the thread in a call, and a wait, that may be given up? */
bool cancel_applies(struct thread *self);

static inline bool thread_cancelled(struct thread *self)
{
	return unlikely(LOAD(&self->cancelled, acquire)) && cancel_applies(self);
}

/* Did cancellation end the call that gave this result? */
static inline bool cancel_explains(struct thread *self, long result)
{
	return unlikely(result == -EINTR ||
			(result <= -ERESTARTSYS && result >= -ERESTARTNOHAND)) &&
	       thread_cancelled(self);
}
