/* switch.h - runs a thread's call to its end, switching threads whenever one cannot go on.
 *
 * A call is a function that returns the syscall's result, or a step. Plain calls run on the
 * carrier's stack and leave nothing there: to wait, one names its continuation and returns a step.
 * Others run as fibers on a borrowed stack, and may simply block. */
#pragma once

#include "sched/thread.h"

enum step {
	STEP_RETURN = INT64_MIN, /* to the program, with the context as it is */
	STEP_PARK,
	STEP_YIELD,
	STEP_PREEMPTED,
	STEP_MOVE,   /* to its own kernel thread, or its home */
	STEP_EXITED, /* the thread's record is gone */
};

/* In ticks. A short run needs no second look, and a long one is of interest to the place hook. */
extern _Atomic uint64_t sched_short_run, sched_long_run;

/* Acts on what a call returned. Returns the context that the carrier runs next. */
struct context *sched_proceed(struct thread *t, long step);
/* Likewise for a thread that was picked on another kernel thread. */
struct context *sched_run(struct thread *t);
/* The attention hook. */
struct context *sched_attend(struct context *context);
/* Runs a call as a fiber. Only a plain call may do this, and must return what it returns. */
long thread_call_blocking(struct thread *self, long (*call)(struct thread *self));
/* From a fiber: takes a step, and returns when the thread runs again, perhaps elsewhere. */
void thread_suspend(struct thread *self, enum step step);
/* Gives a new thread the live floating-point modes, as clone does. */
void thread_inherit_vectors(struct thread *child);
/* Takes the live vectors for a thread that is about to be made runnable. */
void thread_save_vectors(struct thread *t);
/* Detaches the calling thread from its carrier, and frees it. Returns STEP_EXITED. */
long thread_finish(struct thread *self);

static inline long step_then(struct thread *self, enum step step, long (*next)(struct thread *))
{
	self->run.resume = next;
	return step;
}
