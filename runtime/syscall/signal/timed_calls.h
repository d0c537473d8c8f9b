/* timed_calls.h - calls that wait in the kernel for a span of time. A signal that is not the
 * thread's can end one, and making it again must not start that span anew. */
#pragma once

#include "io/pool.h"

enum { CALL_OVERDUE = -ETIMEDOUT - 4096 };

/* Goes on with a call whose timeout is its socket's, and so cannot be shortened. The keeper ends it
 * at the deadline, with CALL_OVERDUE. `*began` is when it was last made; stops.h gives `stops`. */
long timed_call_resume(struct thread *self, struct pool_call *call, uint32_t stops,
		       int64_t deadline, int64_t *began);
/* From a fiber: semop, semtimedop, io_getevents or io_pgetevents. */
long timed_call_make(struct thread *self, const long given[6]);
/* On the keeper. Returns when to call it again. */
int64_t timed_calls_review(void);
