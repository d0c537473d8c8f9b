/* stops.h - tells whether the process has been stopped. Linux then fails some waits with EINTR:
 * epoll_wait, sigtimedwait, semop, and any on a socket with a timeout.
 *
 * Only a kernel thread that is asleep at the time learns of a stop, and every other one has work
 * now and then. So the first such wait starts one that only sleeps: the *sentry*. */
#pragma once

#include "sched/wait.h"

/* From a fiber, as such a wait begins. Returns what stops_since() needs. */
uint32_t stops_watch(void);
/* Likewise, but it starts no sentry. */
uint32_t stops_so_far(void);
/* For the signal handler, when a SIGSYS has been sent that is no kick. */
void stops_note_sigsys(void);
bool stops_are_watched(void);
bool stops_since(uint32_t watched);
/* On the keeper: wakes the waits that a stop has ended. */
void stops_review(void);
/* Before a seccomp filter for all threads, which would see the sentry's call start again. */
void stops_precede_filter(void);

/* After EINTR from the kernel, which also comes if it has chosen this kernel thread for a signal
 * that another then takes. */
static inline bool is_false_interruption(struct thread *self, uint32_t watched)
{
	return !stops_since(watched) && !thread_interrupted(self) && !thread_cancelled(self);
}

static inline long wait_park_unless_stopped(struct thread *self, uint32_t watched)
{
	return unlikely(stops_since(watched)) ? -EINTR : wait_park(self);
}
