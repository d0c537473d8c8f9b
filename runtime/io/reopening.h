/* reopening.h - opens the poller again after a full table. Linux puts each new file at the lowest
 * free fd, from where the runtime must move it. So meanwhile no call of the program's may be about
 * to take an fd: those that begin wait, and if one that has begun does not end soon, the poller
 * stays closed for now. */
#pragma once

#include "sched/thread.h"

/* When a call takes its fds. The higher bits of a thread's `takes_fd` count its calls. */
enum fd_taking {
	TAKES_NONE,
	TAKES_FIRST, /* before it waits, as open and accept do */
	TAKES_LAST,
	HAS_TAKEN, /* it takes first, and has been seen to wait */
	TAKING_MASK = HAS_TAKEN,
};

extern _Atomic bool takers_must_wait;
void taking_await(struct thread *self);

/* From a fiber, with no lock held. False if it has to be tried again later. */
bool reopen_poller(struct thread *self);

static inline void taking_end(struct thread *self)
{
	/* Release pairs with may_take_fd(). */
	STORE(&self->wait.takes_fd, (LOAD(&self->wait.takes_fd, relaxed) | TAKING_MASK) + 1,
	      release);
}

static inline void taking_begin(struct thread *self, enum fd_taking when)
{
	for (;;) {
		/* Either this sees the flag, or reopen_poller() sees the call. */
		FETCH(or, &self->wait.takes_fd, when, seq_cst);
		if (likely(!LOAD(&takers_must_wait, seq_cst)))
			return;
		taking_end(self);
		taking_await(self);
	}
}
