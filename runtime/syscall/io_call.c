#include "syscall/io_call.h"

#include <poll.h>

#include "syscall/calls.h"

void io_call_begin(struct io_call *call, struct thread *self, struct descriptor *d, int fd)
{
	readiness_join(&call->waiter, self, d, fd);
	call->waiter.exclusive = call->direction == READING;
}

void io_call_end(struct io_call *call)
{
	readiness_leave(&call->waiter);
}

static long await(struct io_call *call, const uint32_t edges[2])
{
	struct thread *self = call->waiter.thread;
	bool reading = call->direction == READING;
	long over = 0;

	if (!call->deadline) {
		int64_t timeout = NEVER;

		if (kind_is_socket(call->kind))
			timeout = descriptor_timeout(io_call_descriptor(call), io_call_fd(call),
						     call->direction);
		call->timed = timeout != NEVER;
		call->deadline = call->timed ? time_add(clock_now(), timeout) : NEVER;
	}
	count(COUNT_IO_WAITS);
	wait_begin(self, reading ? WAIT_READ : WAIT_WRITE, CLOCK_MONOTONIC, call->deadline);
	if (readiness_arm(&call->waiter, reading ? READ_EVENTS : EPOLLOUT, edges))
		over = ATTEMPT_IMPOSSIBLE;
	else if (thread_interrupted(self))
		over = -EINTR;
	while (!over && !LOAD(&call->waiter.fired, acquire))
		over = wait_park(self);
	readiness_set_busy(&call->waiter, true);
	if (over == -EINTR && !call->timed)
		return -ERESTARTSYS;
	return over == -ETIMEDOUT ? -EAGAIN : over;
}

long io_call_retry(struct io_call *call, long (*attempt)(struct io_call *))
{
	bool blocks = false;

	for (long over = 0;;) {
		struct descriptor *d = io_call_descriptor(call);
		uint32_t edges[2];

		readiness_read_edges(d, edges);
		uint32_t seen = edges[call->direction];

		/* A wait that is over ends with a real attempt: data comes before errors. */
		if (over || call->dont_wait || !call->may_skip ||
		    !descriptor_is_drained(d, call->direction, seen) ||
		    !descriptor_known_to_block(d)) {
			long result = attempt(call);

			if (call->may_skip && (result == -EAGAIN || call->emptied))
				STORE(&d->drained_at[call->direction], seen, relaxed);
			if (result != -EAGAIN || over)
				return result == -EAGAIN ? over : result;
		}
		blocks = blocks ||
			 !(call->dont_wait || descriptor_is_nonblocking(d, io_call_fd(call)));
		if (!blocks)
			return -EAGAIN;
		over = await(call, edges);
	}
}

long io_call_block(struct io_call *call, long number, const long args[6])
{
	struct thread *self = call->waiter.thread;
	bool instant = call->dont_wait ||
		       descriptor_is_nonblocking(io_call_descriptor(call), io_call_fd(call));
	const long moved[6] = { io_call_fd(call), args[1], args[2], args[3], args[4], args[5] };

	readiness_set_busy(&call->waiter, false);
	return instant ? thread_syscall(self, number, moved) : pool_syscall(self, number, moved);
}

bool io_call_is_readable(const struct io_call *call)
{
	struct pollfd file = { io_call_fd(call), POLLIN, 0 };

	return sys(SYS_poll, &file, 1, 0) > 0;
}
