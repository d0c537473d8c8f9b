/* at_once.c - the short way for a read or write on a stream socket that need not wait, as most do.
 * One attempt, with no fiber and no waiter, runs through a third of the code of transfer.c. A write
 * that has moved only a part goes on there, and keeps its hold on the fd until then. */
#include <sys/socket.h>

#include "syscall/net/calls.h"
#include "syscall/net/reply.h"
#include "syscall/net/socket_options.h"

struct attempt {
	struct descriptor *d;
	int fd, flags;
	long length;
	enum file_kind kind;
};

/* Nothing has happened, and the handler knows what to make of that. */
static bool is_for_handler(long result)
{
	return result == -EAGAIN || result == -ENOSYS || result == -ENOTSOCK;
}

static bool is_worth_reading(struct thread *self, const struct attempt *a, uint32_t edges)
{
	struct kthread *leased = lease_of(self);

	/* The handler gives way, and ends a lease that was only for a lock or a child. */
	if (leased ? !leased->lease.is_for_speed : a->d->watched && io_call_turn_is_over())
		return false;
	/* It would repeat a read that has to wait, unless it can trust what this one has found. */
	return a->flags & MSG_DONTWAIT || LOAD(&a->d->was_nonblocking, relaxed) ||
	       (!descriptor_is_drained(a->d, READING, edges) && descriptor_known_to_block(a->d));
}

static long read_at_once(struct thread *self, const struct attempt *a)
{
	struct descriptor *d = a->d;
	uint32_t edges = LOAD(&d->edges[READING], acquire);

	if (!is_worth_reading(self, a, edges) || !descriptor_begin_attempt(d, a->kind))
		return NOT_AT_ONCE;
	STORE(&d->reported, 0, relaxed);
	long result = sys(SYS_recvfrom, a->fd, ARG(self, 1), a->length, a->flags | MSG_DONTWAIT);
	bool is_answer = !is_for_handler(result);

	if (result == -EAGAIN || read_has_emptied(a->kind, result, a->length))
		STORE(&d->drained_at[READING], edges, relaxed);
	if (result == -EAGAIN)
		is_answer = a->flags & MSG_DONTWAIT || descriptor_is_nonblocking(d, a->fd);
	descriptor_end_attempt(d);
	reply_note_input(self);
	return is_answer ? result : NOT_AT_ONCE;
}

static long write_at_once(struct thread *self, const struct attempt *a)
{
	struct descriptor *d = a->d;

	if (reply_is_for_batch(self, a->fd) || !descriptor_begin_attempt(d, a->kind))
		return NOT_AT_ONCE;
	STORE(&d->reported, 0, relaxed);
	long result = sys(SYS_sendto, a->fd, ARG(self, 1), a->length, a->flags | QUIET_SEND);

	if (unlikely(result > 0 ? result < a->length : result == -EINPROGRESS)) {
		kthread_self()->begun_write = (struct begun_write){ (int32_t)result, a->kind };
		return NOT_AT_ONCE;
	}
	descriptor_end_attempt(d);
	if (unlikely(is_for_handler(result) || result == -EPIPE)) /* which raises the signal */
		return NOT_AT_ONCE;
	reply_note_send(self, a->fd);
	if (result > 0)
		readiness_wake_peer(d);
	return result;
}

HOT_PATH long transfer_at_once(struct thread *self)
{
	bool has_flags = self->call == SYS_recvfrom || self->call == SYS_sendto;
	enum direction direction = self->row->kind == CALL_READS ? READING : WRITING;
	struct attempt a = { .d = descriptor_peek(INT_ARG(self, 0)),
			     .fd = INT_ARG(self, 0),
			     .flags = has_flags ? INT_ARG(self, 3) : 0,
			     .length = ARG(self, 2) };

	a.kind = a.d ? LOAD(&a.d->kind, acquire) : KIND_UNKNOWN;
	if (!kind_is_stream(a.kind) || a.length <= 0 || a.flags & ~QUIET_SEND ||
	    (has_flags && ARG(self, 4)) || unlikely(LOAD(&fds_change_unseen, acquire)) ||
	    unlikely(LOAD(&options_may_matter[direction], relaxed)))
		return NOT_AT_ONCE;
	if (unlikely(LOAD(&process_serves_pages, relaxed))) /* its pager may close the fd first */
		return NOT_AT_ONCE;
	return direction == READING ? read_at_once(self, &a) : write_at_once(self, &a);
}
