#include "syscall/file/io_call.h"

#include "sched/carrier.h"
#include "syscall/calls.h"

/* Some 400 microseconds. Shorter turns find the thread's memory cold too often; longer ones
 * lengthen the tail of the latency. */
enum { TURN_TICKS = 8 * CHORE_TICKS };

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

/* After an attempt that would have had to wait: false if no event would end that wait. */
static bool can_await(struct io_call *call)
{
	if (call->kind != KIND_MESSAGE || call->dont_wait)
		return true;
	/* After a shutdown only a blocking read returns 0. */
	if (call->direction == READING)
		return !LOAD(&io_call_descriptor(call)->disturbed, relaxed) ||
		       !(io_call_poll(call, POLLRDHUP) & POLLRDHUP);
	/* It is the receiver that is full, and a socket hears only of the one it is connected to.
	 */
	return !(io_call_poll(call, POLLOUT) & POLLOUT);
}

/* A thread whose client is quick never has to wait, and would hold the carrier for whole slices. So
 * it lets the others go first between requests. */
static void give_way(struct io_call *call)
{
	struct carrier *c = carrier_self();

	if (carrier_is_private(c) || clock_ticks() - LOAD(&c->switched_at, relaxed) <= TURN_TICKS)
		return;
	call->may_batch = false; /* that would be a second trip through the queue */
	thread_suspend(call->waiter.thread, STEP_YIELD);
}

static bool can_skip(struct io_call *call, struct descriptor *d, uint32_t edges)
{
	return call->may_skip && !call->dont_wait &&
	       descriptor_is_drained(d, call->direction, edges) && descriptor_known_to_block(d);
}

long io_call_retry(struct io_call *call, long (*attempt)(struct io_call *))
{
	struct descriptor *first = io_call_descriptor(call);
	bool blocks = false;

	if (call->may_skip && first->watched &&
	    !can_skip(call, first, LOAD(&first->edges[READING], relaxed)))
		give_way(call);
	for (long over = 0;;) {
		struct descriptor *d = io_call_descriptor(call);
		uint32_t edges[2];

		readiness_read_edges(d, edges);
		uint32_t seen = edges[call->direction];

		/* A wait that is over ends with a real attempt: data comes before errors. */
		if (over || !can_skip(call, d, seen)) {
			long result = attempt(call);

			if (call->may_skip && (result == -EAGAIN || call->emptied))
				STORE(&d->drained_at[call->direction], seen, relaxed);
			if (result != -EAGAIN)
				return result;
			if (over || !can_await(call))
				return over ? over : ATTEMPT_IMPOSSIBLE;
		}
		blocks = blocks ||
			 !(call->dont_wait || descriptor_is_nonblocking(d, io_call_fd(call)));
		if (!blocks)
			return -EAGAIN;
		over = await(call, edges);
	}
}

long io_call_on_pool(struct thread *self, int fd)
{
	descriptor_shared(fd);
	return call_on_pool(self);
}

long io_call_block(struct io_call *call, long number, const long args[6])
{
	struct thread *self = call->waiter.thread;
	bool instant = call->dont_wait ||
		       descriptor_is_nonblocking(io_call_descriptor(call), io_call_fd(call));
	const long moved[6] = { io_call_fd(call), args[1], args[2], args[3], args[4], args[5] };

	if (!instant)
		descriptor_shared(io_call_fd(call));
	readiness_set_busy(&call->waiter, false);
	return instant ? thread_syscall(self, number, moved) : pool_syscall(self, number, moved);
}

int io_call_poll(const struct io_call *call, int events)
{
	struct pollfd file = { io_call_fd(call), (short)events, 0 };

	while (sys(SYS_poll, &file, 1, 0) == -EINTR) /* a poke */
		continue;
	return file.fd < 0 ? POLLNVAL : file.revents;
}

long io_call_nonblocking(struct io_call *call, long number, const long args[6])
{
	struct descriptor *d = io_call_descriptor(call);
	int fd = io_call_fd(call);

	if (!descriptor_begin_nonblocking(d, fd))
		return ATTEMPT_IMPOSSIBLE;
	long result = thread_syscall(call->waiter.thread, number, args);

	descriptor_end_nonblocking(d, fd);
	return result;
}
