#include "syscall/file/io_call.h"

#include <sys/socket.h>

#include "io/headroom.h"
#include "io/poll_safety.h"
#include "io/poller.h"
#include "io/reopening.h"
#include "sched/carrier.h"
#include "sched/kernel/lease.h"
#include "sched/kernel/policy.h"
#include "syscall/call/call.h"
#include "syscall/file/remainder.h"
#include "syscall/signal/signals.h"
#include "syscall/signal/stops.h"

/* Shorter turns find the thread's memory cold too often; longer ones lengthen the tail. */
#define TURN_TICKS clock_ticks_in(400 * MICROSECOND)
/* How long a close or a stop may go unnoticed by a call that polls for itself. */
#define LOOKOUT_SPAN (50 * MILLISECOND)

enum { IS_WATCHED = 1, NOTHING_YET };

static int poll_file(int fd, int events)
{
	struct pollfd file = { fd, (short)events, 0 };
	long result;

	do
		result = sys_poll(&file, 1, 0);
	while (result == -EINTR); /* a kick */
	if (unlikely(result < 0)) /* RLIMIT_NOFILE is 0, so only the call itself can tell */
		return events;
	return file.fd < 0 ? POLLNVAL : file.revents;
}

/* Linux wakes the writers of a pipe one by one, and those of a socket all at once. */
static enum wait_queue queue_for(const struct io_call *call)
{
	if (unlikely(call->only_looks))
		return QUEUE_WATCHERS;
	if (call->direction == READING)
		return QUEUE_READERS;
	return call->kind == KIND_PIPE ? QUEUE_WRITERS : QUEUE_WATCHERS;
}

bool io_call_begin(struct io_call *call, struct thread *self, struct descriptor *d, int fd)
{
	readiness_join(&call->waiter, self, d, fd, queue_for(call));
	/* The join's lock orders this: either a close has seen the call, or the call sees it. */
	if (unlikely(LOAD(&d->fenced, acquire) || LOAD(&d->kind, relaxed) != call->kind)) {
		io_call_end(call);
		thread_suspend(self, STEP_YIELD);
		return false;
	}
	return true;
}

void io_call_take_over(struct io_call *call, struct thread *self, struct descriptor *d, int fd)
{
	readiness_join(&call->waiter, self, d, fd, queue_for(call));
	descriptor_end_attempt(d);
}

void waiter_leave(struct io_waiter *w)
{
	/* A file that somebody sleeps on is watched, so it is safe to ask, and news is an edge. */
	if (unlikely(readiness_shares_queue(w)) && readiness_has_successor(w)) {
		readiness_set_busy(w, true);
		w->left_nothing = !poll_file(LOAD(&w->fd, relaxed),
					     w->queue == QUEUE_READERS ? READ_EVENTS : POLLOUT);
	}
	readiness_leave(w);
}

void io_call_end(struct io_call *call)
{
	waiter_leave(&call->waiter);
}

static int64_t timeout_of(struct io_call *call)
{
	if (!kind_is_socket(call->kind))
		return NEVER;
	return descriptor_timeout(io_call_descriptor(call), io_call_fd(call), call->direction);
}

static void set_deadline(struct io_call *call)
{
	int64_t timeout = timeout_of(call);

	if (timeout != NEVER && !call->timed)
		call->stops = stops_watch();
	call->timed = timeout != NEVER;
	call->deadline = call->timed ? time_add(call->began + clock_lag(), timeout) : NEVER;
}

/* Returns -EAGAIN if the call should not have waited. A change that the runtime has seen came after
 * the call began, and so is none of its business. */
static long check_trust(struct io_call *call, uint32_t mode_changes)
{
	struct descriptor *d = io_call_descriptor(call);

	call->on_trust = false;
	STORE(&d->drained_at[READING], LOAD(&d->edges[READING], relaxed) - 1, relaxed);
	if (LOAD(&d->mode_changes, acquire) != mode_changes || !descriptor_is_private(d))
		return 0;
	descriptor_forget_modes(d, clock_now());
	set_deadline(call);
	return descriptor_is_nonblocking(d, io_call_fd(call)) ? -EAGAIN : 0;
}

/* The kernel wakes a writer whose socket is shut down, but only TCP shows that to a poll. */
static bool may_miss_shutdown(const struct io_call *call)
{
	return call->direction == WRITING &&
	       (call->kind == KIND_STREAM || call->kind == KIND_MESSAGE);
}

/* When a wait ends to look at the file again, if no event comes. */
static int64_t next_look(const struct io_call *call)
{
	if (call->on_trust)
		return call->began + TRUSTED_WAIT;
	return may_miss_shutdown(call) ? clock_now() + TRUSTED_WAIT : NEVER;
}

/* A write that waits on a Unix stream fails with the socket's error and raises no SIGPIPE, where a
 * new attempt would. Returns that error, or 0. */
static long error_of_ended_wait(struct io_call *call)
{
	uint32_t fired = LOAD(&call->waiter.fired, relaxed);
	int fd = io_call_fd(call);

	if (call->direction != WRITING || call->kind != KIND_STREAM ||
	    (fired && !(fired & (EPOLLHUP | EPOLLERR))) ||
	    socket_option(fd, SO_DOMAIN) != AF_UNIX ||
	    sys(SYS_sendto, fd, NULL, 0, MSG_DONTWAIT | MSG_NOSIGNAL) != -EPIPE)
		return 0;
	return -(socket_option(fd, SO_ERROR) ?: EPIPE);
}

static long park(struct io_call *call)
{
	struct thread *self = call->waiter.thread;

	return call->timed ? wait_park_unless_stopped(self, call->stops) : wait_park(self);
}

/* A receive that blocked in the kernel could take an fd at any time, and so would keep the poller
 * closed for good. It polls instead, in spans. Returns NOTHING_YET, or what ends the wait. */
static OUT_OF_LINE long look_out(struct io_call *call, int64_t until)
{
	struct thread *self = call->waiter.thread;
	struct pollfd file = { io_call_fd(call), POLLIN | POLLRDHUP, 0 };
	int64_t span = MIN(MAX(until - clock_now(), 0), LOOKOUT_SPAN);
	const long args[6] = { (long)&file, 1, (span + MILLISECOND - 1) / MILLISECOND };

	if (!call->brings || call->only_looks || socket_option(file.fd, SO_DOMAIN) != AF_UNIX)
		return ATTEMPT_IMPOSSIBLE;
	long ready = pool_syscall_once(self, SYS_poll, args);

	if (ready && ready != -EINTR && ready > -ERESTARTSYS) /* no attempt ends another event */
		return file.revents == POLLIN ? 0 : ATTEMPT_IMPOSSIBLE;
	if (ready) /* the monitor may want the carrier */
		thread_suspend(self, STEP_YIELD);
	if (call->timed && stops_since(call->stops))
		return 0;
	wait_begin(self, WAIT_READ, CLOCK_MONOTONIC, until);
	return wait_check(self) ?: NOTHING_YET;
}

/* Returns IS_WATCHED, or what ends the wait. */
static long arm(struct io_call *call, const uint32_t edges[2], int64_t until)
{
	struct io_waiter *w = &call->waiter;
	long over = NOTHING_YET;

	while (over == NOTHING_YET) {
		long error =
			poller_arm(w, call->direction == READING ? READ_EVENTS : EPOLLOUT, edges);

		if (likely(!error))
			return IS_WATCHED;
		if (error != -EBADF || readiness_is_evicted(w))
			return ATTEMPT_IMPOSSIBLE;
		over = headroom_restore_poller(w->thread) ? NOTHING_YET : look_out(call, until);
	}
	return over;
}

static long await(struct io_call *call, const uint32_t edges[2])
{
	struct io_waiter *w = &call->waiter;
	struct thread *self = w->thread;
	uint32_t mode_changes = LOAD(&io_call_descriptor(call)->mode_changes, acquire);

	if (!call->deadline && call->timed) /* the caller has started the timeout anew */
		call->began = clock_now();
	if (!call->deadline)
		set_deadline(call);
	if (!call->timed && kind_is_socket(call->kind) &&
	    descriptor_may_refuse_waits(io_call_descriptor(call)))
		return ATTEMPT_IMPOSSIBLE;
	int64_t until = MIN(call->deadline, next_look(call));

	if (call->kind == KIND_EVENT)
		poll_safety_examine(io_call_descriptor(call), io_call_fd(call));
	count(COUNT_IO_WAITS);
	long over = arm(call, edges, until);

	if (likely(over == IS_WATCHED)) {
		wait_begin(self, call->direction == READING ? WAIT_READ : WAIT_WRITE,
			   CLOCK_MONOTONIC, until);
		over = thread_interrupted(self) ? -EINTR : 0;
		while (!over && !LOAD(&w->fired, acquire))
			over = readiness_is_evicted(w) ? ATTEMPT_IMPOSSIBLE : park(call);
	}
	readiness_set_busy(w, true);
	if (over == -EINTR && !call->timed)
		return -ERESTARTSYS;
	if (over == -ETIMEDOUT && until != call->deadline)
		return call->on_trust ? check_trust(call, mode_changes) : 0;
	return over == -ETIMEDOUT ? -EAGAIN : over;
}

/* After an attempt that would have had to wait: false if no event would end that wait. */
static bool can_await(struct io_call *call)
{
	if (call->dont_wait)
		return true;
	if (call->kind != KIND_MESSAGE || call->passes)
		return !call->passes;
	/* After a shutdown only a blocking read returns 0. */
	if (call->direction == READING)
		return !LOAD(&io_call_descriptor(call)->disturbed, relaxed) ||
		       !(io_call_poll(call, POLLRDHUP) & POLLRDHUP);
	/* It is the receiver that is full, and a socket hears only of the one it is connected to.
	 */
	return !(io_call_poll(call, POLLOUT) & POLLOUT);
}

bool io_call_turn_is_over(void)
{
	struct kthread *k = kthread_self();

	return k->carrier && clock_ticks() - LOAD(&k->switched_at, relaxed) > TURN_TICKS;
}

static void prepare_to_wait(struct io_call *call, struct descriptor *d)
{
	if (call->began)
		return;
	call->began = clock_now();
	call->on_trust = descriptor_is_recent(d, call->began) && LOAD(&d->known_modes, relaxed) &&
			 descriptor_is_private(d);
}

static bool seems_empty(struct io_call *call, struct descriptor *d, uint32_t edges)
{
	return call->may_skip && !call->dont_wait &&
	       descriptor_is_drained(d, call->direction, edges) && descriptor_known_to_block(d);
}

static bool can_skip(struct io_call *call, struct descriptor *d, uint32_t edges)
{
	if (!seems_empty(call, d, edges))
		return false;
	prepare_to_wait(call, d);
	/* Or a thread whose client is quick would never learn the mode again, and never queue. */
	if (unlikely(!call->on_trust) && !call->blocks)
		call->blocks = !descriptor_is_nonblocking(d, io_call_fd(call));
	return call->on_trust;
}

static bool must_wait(struct io_call *call, struct descriptor *d)
{
	if (call->dont_wait)
		return false;
	prepare_to_wait(call, d);
	call->blocks = call->blocks || !descriptor_is_nonblocking(d, io_call_fd(call));
	return call->blocks;
}

/* Returns what to release. */
static int claim_headroom(struct io_call *call, bool may_block)
{
	if (likely(!call->brings) || (!may_block && headroom_is_ample(call->brings)) ||
	    (call->kind != KIND_EVENT && socket_option(io_call_fd(call), SO_DOMAIN) != AF_UNIX))
		return 0;
	headroom_claim(call->waiter.thread, call->brings, io_call_fd(call));
	return call->brings;
}

static long attempt_with_headroom(struct io_call *call, long (*attempt)(struct io_call *))
{
	if (likely(!call->brings))
		return attempt(call);
	int claimed = claim_headroom(call, false);

	taking_begin(call->waiter.thread, TAKES_LAST);
	long result = attempt(call);

	taking_end(call->waiter.thread);
	if (unlikely(claimed))
		headroom_release(claimed);
	return result;
}

long io_call_retry(struct io_call *call, long (*attempt)(struct io_call *))
{
	struct descriptor *first = io_call_descriptor(call);

	if (call->may_skip && first->watched &&
	    !seems_empty(call, first, LOAD(&first->edges[READING], relaxed)) &&
	    io_call_turn_is_over())
		thread_suspend(call->waiter.thread, STEP_YIELD);
	for (long over = 0;;) {
		struct descriptor *d = io_call_descriptor(call);
		uint32_t edges[2];

		readiness_read_edges(d, edges);
		uint32_t seen = edges[call->direction];

		/* A wait that is over ends with a real attempt: data comes before errors. */
		if (over || !can_skip(call, d, seen)) {
			long result = attempt_with_headroom(call, attempt);

			if (call->may_skip && (result == -EAGAIN || call->emptied))
				STORE(&d->drained_at[call->direction], seen, relaxed);
			if (result != -EAGAIN) {
				call->blocks = call->blocks && kind_is_socket(call->kind);
				return result;
			}
			if (over || !can_await(call))
				return over ? over : ATTEMPT_IMPOSSIBLE;
		}
		if (!must_wait(call, d))
			return -EAGAIN;
		over = await(call, edges);
		if (call->timed && unlikely(stops_since(call->stops))) /* whatever came meanwhile */
			return -EINTR;
		long error = error_of_ended_wait(call);

		if (unlikely(error))
			return error;
	}
}

OUT_OF_LINE long io_call_attempt_slowly(struct io_call *call, long number, long args[6])
{
	if (!sys_may(number, args))
		return -ENOSYS;
	readiness_block(&call->waiter, &args[0]);
	long result = thread_syscall_to_end(number, args);

	readiness_set_busy(&call->waiter, true);
	return result;
}

/* Before a call that blocks in the kernel, whose EINTR must be told from a false one. */
static void watch_stops_if_timed(struct descriptor *d, int fd)
{
	if (kind_may_be_socket(LOAD(&d->kind, acquire)) && !stops_are_watched() &&
	    (descriptor_timeout(d, fd, READING) != NEVER ||
	     descriptor_timeout(d, fd, WRITING) != NEVER))
		stops_watch();
}

long io_call_block(struct io_call *call, long number, const long args[6])
{
	struct thread *self = call->waiter.thread;
	/* One that would make the call itself either way need not know the mode. */
	bool instant = call->dont_wait ||
		       (!thread_waits_unaided(self) &&
			descriptor_is_nonblocking(io_call_descriptor(call), io_call_fd(call)));
	long moved[6] = { 0, args[1], args[2], args[3], args[4], args[5] };
	int claimed = claim_headroom(call, !instant);

	if (!instant)
		watch_stops_if_timed(io_call_descriptor(call), io_call_fd(call));
	/* One that may block has claimed headroom if its socket can pass descriptors at all. */
	bool takes_fds = instant ? call->brings : claimed;

	if (takes_fds)
		taking_begin(self, TAKES_LAST);
	readiness_block(&call->waiter, &moved[0]);
	long result = instant ? thread_syscall(self, number, moved) :
				pool_syscall_in_full(self, number, moved);

	if (takes_fds)
		taking_end(self);
	readiness_set_busy(&call->waiter, true);
	if (claimed)
		headroom_release(claimed);
	return instant ? result : signals_catch_up(result);
}

bool waiter_leaves_poller(struct io_waiter *w)
{
	if (!LOAD(&w->descriptor, acquire)->watched)
		return true;
	if (!readiness_is_alone(w)) /* the others need the poller, which would hear too */
		return false;
	poller_unwatch(LOAD(&w->fd, relaxed));
	return true;
}

/* The call goes on with the mode and the timeout that it began with, as it would in the kernel.
 * That ends a wait with EINTR if it has a timeout, and otherwise asks for a restart. */
static OUT_OF_LINE long take_up_cut_call(struct io_call *call, long result, int64_t deadline,
					 uint32_t stops)
{
	if (result == CALL_CUT)
		result = kthread_self()->cut_result;
	if (result == -ERESTARTNOINTR) /* it had not begun */
		return ATTEMPT_IMPOSSIBLE;
	call->blocks = true;
	call->began = clock_now();
	if (result == -EINTR && deadline == NEVER) /* it has got a timeout since weft looked */
		return ATTEMPT_IMPOSSIBLE;
	call->timed = result == -EINTR;
	if (call->timed && !is_false_interruption(call->waiter.thread, stops))
		return -EINTR;
	call->deadline = call->timed ? deadline : NEVER;
	call->stops = stops;
	return ATTEMPT_IMPOSSIBLE;
}

long io_call_unaided(struct io_call *call)
{
	struct thread *self = call->waiter.thread;
	long args[6];

	if (!thread_waits_unaided(self) || call->dont_wait || call->brings || call->passes)
		return ATTEMPT_IMPOSSIBLE;
	int64_t timeout = timeout_of(call);

	/* Nothing tells a write that was cut from one whose time ran out. */
	if ((call->direction == WRITING && timeout != NEVER) ||
	    !waiter_leaves_poller(&call->waiter))
		return ATTEMPT_IMPOSSIBLE;
	uint32_t stops = timeout == NEVER ? 0 : stops_watch();
	int64_t deadline = timeout == NEVER ? NEVER : time_add(clock_now() + clock_lag(), timeout);

	memcpy(args, self->context.args, sizeof(args));
	readiness_block(&call->waiter, &args[0]);
	if (readiness_is_evicted(&call->waiter)) {
		readiness_set_busy(&call->waiter, true);
		return ATTEMPT_IMPOSSIBLE;
	}
	count(COUNT_IO_WAITS);
	long result = lease_wait_in_call(self, self->call, args);

	readiness_set_busy(&call->waiter, true);
	return result == CALL_CUT || (result == -EINTR && kind_is_socket(call->kind)) ?
		       take_up_cut_call(call, result, deadline, stops) :
		       result;
}

static HOT_PATH long call_whole_unaided(struct thread *self, struct descriptor *d)
{
	struct io_waiter waiter;
	long args[6];

	memcpy(args, self->context.args, sizeof(args));
	watch_stops_if_timed(d, (int)args[0]);
	readiness_join_blocking(&waiter, self, d, (int)args[0], &args[0]);
	policy_note_own_call(self);
	long result = syscall_in_full(self, self->call, args);

	readiness_leave(&waiter);
	return signals_catch_up(result);
}

long io_call_whole(struct io_call *call, struct thread *self)
{
	struct descriptor *d = descriptor_at(INT_ARG(self, 0));

	if (!d)
		return call_directly_in_full(self);
	if (thread_waits_unaided(self) && !call->dont_wait && !call->brings)
		return call_whole_unaided(self, d);
	readiness_join(&call->waiter, self, d, INT_ARG(self, 0), QUEUE_WATCHERS);
	long result = io_call_block(call, self->call, self->context.args);

	io_call_end(call);
	return result;
}

long call_unless_nonblocking(struct thread *self)
{
	struct descriptor *d = thread_waits_unaided(self) ? descriptor_at(INT_ARG(self, 0)) : NULL;

	return d ? call_whole_unaided(self, d) : io_call_whole(&(struct io_call){ 0 }, self);
}

int io_call_poll(const struct io_call *call, int events)
{
	return poll_file(io_call_fd(call), events);
}
