/* io_call.h - turns attempts that never wait into a call that blocks as the kernel's would. */
#pragma once

#include <poll.h>

#include "io/fd/readiness.h"

struct io_call {
	struct io_waiter waiter;
	enum file_kind kind;
	enum direction direction;
	bool dont_wait;	 /* MSG_DONTWAIT */
	bool may_skip;	 /* an attempt that is known to fail */
	bool only_looks; /* it may leave what wakes it, so an event must wake others too */
	bool emptied;	 /* set by an attempt that succeeded and knows that it left nothing */
	bool timed;
	bool blocks;	  /* a socket call reads O_NONBLOCK only once */
	bool on_trust;	  /* the wait rests on remembered state, and checks that if it lasts */
	bool passes;	  /* descriptors, which only the kernel can hold while it waits */
	int brings;	  /* the most descriptors that it can receive */
	uint32_t stops;	  /* if it is timed; see syscall/signal/stops.h */
	int64_t began;	  /* 0 until it first has reason to wait */
	int64_t deadline; /* 0 until the first wait */
};

/* An attempt returns this if the call can only be made by blocking. */
enum { ATTEMPT_IMPOSSIBLE = -EOPNOTSUPP - 4096 };

/* False if the fd is being closed, or is no longer of the call's kind. The call has then ended, and
 * returns -ERESTARTNOINTR. */
bool io_call_begin(struct io_call *call, struct thread *self, struct descriptor *d, int fd);
/* In its place, for a call that goes on from descriptor_begin_attempt(), which it ends. */
void io_call_take_over(struct io_call *call, struct thread *self, struct descriptor *d, int fd);
void io_call_end(struct io_call *call);
/* readiness_leave(), but the next in the queue is woken only if the file is still ready. */
void waiter_leave(struct io_waiter *w);
/* Repeats `attempt` while it returns -EAGAIN and the file's mode says to wait. Returns its result,
 * the error that ended the wait, or ATTEMPT_IMPOSSIBLE. */
long io_call_retry(struct io_call *call, long (*attempt)(struct io_call *call));
/* A thread whose client is quick never has to wait, and would hold the carrier for whole slices. So
 * it lets the others go first between requests, once this is true. */
bool io_call_turn_is_over(void);
/* Makes a call that may block, with the file's present fd as its first argument. */
long io_call_block(struct io_call *call, long number, const long args[6]);
/* For a thread that has a kernel thread to itself: makes its call as it is, with no poller. Returns
 * ATTEMPT_IMPOSSIBLE, having moved nothing, if the call is to be made in the usual way. */
long io_call_unaided(struct io_call *call);
/* Can it wait in the kernel for this file? If so, the poller no longer hears of that. */
bool waiter_leaves_poller(struct io_waiter *w);
/* Makes the thread's own call in that way, from beginning to end. */
long io_call_whole(struct io_call *call, struct thread *self);
long call_unless_nonblocking(struct thread *self);
/* Which of these poll events hold now, with errors and hang-ups. */
int io_call_poll(const struct io_call *call, int events);

static inline int io_call_fd(const struct io_call *call)
{
	return LOAD(&call->waiter.fd, relaxed);
}

long io_call_attempt_slowly(struct io_call *call, long number, long args[6]);

/* The syscall of an attempt, on the call's fd. It may wait for a page, and a thread that is to
 * serve that may first close the fd. */
static inline long io_call_attempt(struct io_call *call, long number, long b, long c, long d,
				   long e, long f)
{
	if (unlikely(LOAD(&process_serves_pages, relaxed)))
		return io_call_attempt_slowly(call, number,
					      (long[6]){ io_call_fd(call), b, c, d, e, f });
	return sys(number, io_call_fd(call), b, c, d, e, f);
}

static inline struct descriptor *io_call_descriptor(const struct io_call *call)
{
	return LOAD(&call->waiter.descriptor, acquire);
}
