/* transfer.c - reads and writes on sockets, pipes and whatever else can be polled.
 * The first attempt is the program's own call, told not to wait. If that moves only part of what a
 * blocking call would, the rest follows piece by piece. */
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "io/ring.h"
#include "syscall/file/files.h"
#include "syscall/file/io_call.h"
#include "syscall/net/calls.h"
#include "syscall/net/messages.h"
#include "syscall/net/vector_attempt.h"
#include "syscall/signal/signals.h"

enum { BATCHED_FLAGS = MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE };

struct transfer {
	struct io_call call;
	struct thread *thread;
	struct iovec piece; /* what the next attempt moves, unless it is the program's own call */
	const struct iovec *vector; /* the program's; NULL if its call has one buffer */
	size_t vector_length;
	int flags;
};

static long finish_receive(struct transfer *t, long result)
{
	t->call.emptied =
		t->call.kind == KIND_TCP && result > 0 && (size_t)result < t->piece.iov_len;
	return result;
}

static long attempt_on_socket(struct io_call *call)
{
	struct transfer *t = (struct transfer *)call;
	bool reading = call->direction == READING;
	struct operation operation = {
		.opcode = reading ? IORING_OP_RECV : IORING_OP_SEND,
		.fd = io_call_fd(call),
		.buffer = t->piece.iov_base,
		.length = MIN(t->piece.iov_len, LARGEST_TRANSFER),
		.flags = (t->flags & ~MSG_WAITALL) | MSG_DONTWAIT,
	};
	long result = RING_DECLINED;

	if (call->may_batch && !(operation.flags & ~BATCHED_FLAGS))
		result = ring_transfer(t->thread, &operation);
	/* The ring raises no SIGPIPE. */
	if (result == RING_DECLINED || result == -EPIPE)
		result = sys(reading ? SYS_recvfrom : SYS_sendto, io_call_fd(call),
			     operation.buffer, t->piece.iov_len, operation.flags);
	return reading ? finish_receive(t, result) : result;
}

static long attempt_piece(struct io_call *call)
{
	struct transfer *t = (struct transfer *)call;

	if (call->kind == KIND_TCP || call->kind == KIND_STREAM)
		return attempt_on_socket(call);
	return attempt_vector(call, &t->piece, 1);
}

static long attempt_own_call(struct io_call *call)
{
	struct transfer *t = (struct transfer *)call;
	const long *args = t->thread->context.args;
	long number = t->thread->call, flags = (t->flags & ~MSG_WAITALL) | MSG_DONTWAIT;

	if (number == SYS_readv || number == SYS_writev)
		return attempt_vector(call, t->vector, t->vector_length);
	if (number == SYS_recvmsg || number == SYS_sendmsg)
		return sys(number, io_call_fd(call), args[1], flags);
	return sys(number, io_call_fd(call), args[1], args[2], flags, args[4], args[5]);
}

/* Sets `piece` to what follows the first `done` bytes. False at the end. */
static bool find_piece(struct transfer *t, struct iovec whole, size_t done)
{
	for (size_t i = 0; i < (t->vector ? t->vector_length : 1); i++) {
		if (t->vector && USER_READ(&whole, &t->vector[i]))
			return false;
		if (done < whole.iov_len) {
			t->piece = (struct iovec){ (char *)whole.iov_base + done,
						   whole.iov_len - done };
			return true;
		}
		done -= whole.iov_len;
	}
	return false;
}

/* A call that has moved some bytes leaves the connection's error for the next call to report. */
static long attempt_further_piece(struct io_call *call)
{
	int unread = 0;

	if (call->kind == KIND_PIPE || !(io_call_poll(call, 0) & POLLHUP))
		return attempt_piece(call);
	if (call->direction == READING)
		sys(SYS_ioctl, io_call_fd(call), FIONREAD, &unread);
	return unread ? attempt_piece(call) : 0;
}

static long block_for_piece(struct transfer *t)
{
	const long args[6] = { 0, (long)t->piece.iov_base, (long)t->piece.iov_len, t->flags };
	bool reading = t->call.direction == READING;

	if (t->call.kind == KIND_PIPE)
		return io_call_block(&t->call, SYS_write, args);
	return io_call_block(&t->call, reading ? SYS_recvfrom : SYS_sendto, args);
}

static long move_the_rest(struct transfer *t, struct iovec whole, long done)
{
	struct io_call *call = &t->call;

	/* Once a socket has taken some bytes, the kernel raises no signal in that call. */
	if (call->direction == WRITING)
		t->flags |= MSG_NOSIGNAL;
	while (done < LARGEST_TRANSFER && find_piece(t, whole, done) &&
	       !descriptor_is_nonblocking(io_call_descriptor(call), io_call_fd(call))) {
		t->piece.iov_len = MIN(t->piece.iov_len, (size_t)(LARGEST_TRANSFER - done));
		long moved = io_call_retry(call, attempt_further_piece);

		if (moved == ATTEMPT_IMPOSSIBLE)
			moved = block_for_piece(t);
		if (moved <= 0)
			break;
		done += moved;
	}
	return done;
}

static long run(struct transfer *t, struct descriptor *d, long (*attempt)(struct io_call *))
{
	struct thread *self = t->thread;
	struct io_call *call = &t->call;
	struct iovec whole = t->piece;
	bool moves_all = call->kind != KIND_MESSAGE && call->kind != KIND_EVENT &&
			 !call->dont_wait && (call->direction == WRITING || t->flags & MSG_WAITALL);

	io_call_begin(call, self, d, INT_ARG(self, 0));
	long result = io_call_retry(call, attempt);

	if (unlikely(result == ATTEMPT_IMPOSSIBLE))
		result = io_call_block(call, self->call, self->context.args);
	else if (result > 0 && moves_all)
		result = move_the_rest(t, whole, result);
	if (result > 0 && call->direction == WRITING)
		readiness_wake_peer(io_call_descriptor(call));
	/* Not for TCP, where it would cost each request of a server that has forked a syscall. */
	else if (result >= 0 && call->direction == READING && call->kind != KIND_TCP)
		signals_precede_input(self, io_call_descriptor(call));
	io_call_end(call);
	return result;
}

long call_read_write(struct thread *self)
{
	struct descriptor *d = descriptor_at(INT_ARG(self, 0));
	enum file_kind kind = descriptor_kind(d, INT_ARG(self, 0));
	bool reading = self->call == SYS_read || self->call == SYS_readv;
	bool vectored = self->call == SYS_readv || self->call == SYS_writev;
	struct transfer t = {
		.call = { .kind = kind,
			  .direction = reading ? READING : WRITING,
			  .may_batch = true },
		.thread = self,
	};

	if (!kind_is_socket(kind) && kind != KIND_PIPE && (kind != KIND_EVENT || !reading))
		return file_read_write(self, d, kind);
	if (vectored) {
		t.vector = POINTER_ARG(self, 1);
		t.vector_length = ARG(self, 2);
		return run(&t, d, attempt_own_call);
	}
	t.piece = (struct iovec){ POINTER_ARG(self, 1), ARG(self, 2) };
	if (ARG(self, 2) <= 0) /* an empty datagram needs room too */
		return kind == KIND_MESSAGE && !reading ? call_unless_nonblocking(self) :
							  call_directly(self);
	t.call.may_skip = reading && kind != KIND_EVENT;
	return run(&t, d, attempt_piece);
}

static long transfer_message(struct transfer *t, struct descriptor *d)
{
	struct msghdr message;

	if (USER_READ(&message, ARG(t->thread, 1)))
		return -EFAULT;
	if (t->call.direction == WRITING)
		message_share_descriptors(&message);
	else if (message.msg_controllen && t->flags & MSG_WAITALL && !t->call.dont_wait &&
		 t->call.kind != KIND_MESSAGE)
		return call_unless_nonblocking(t->thread); /* any piece may bring control data */
	t->vector = message.msg_iov;
	t->vector_length = message.msg_iovlen;
	long result = run(t, d, attempt_own_call);

	if (result >= 0 && t->call.direction == READING && message.msg_controllen)
		message_admit_descriptors(POINTER_ARG(t->thread, 1));
	return result;
}

long call_send_receive(struct thread *self)
{
	struct descriptor *d = descriptor_at(INT_ARG(self, 0));
	enum file_kind kind = descriptor_kind(d, INT_ARG(self, 0));
	bool reading = self->call == SYS_recvfrom || self->call == SYS_recvmsg;
	bool message = self->call == SYS_recvmsg || self->call == SYS_sendmsg;
	int flags = INT_ARG(self, message ? 2 : 3);
	struct transfer t = {
		.call = { .kind = kind,
			  .direction = reading ? READING : WRITING,
			  .dont_wait = flags & MSG_DONTWAIT,
			  .may_batch = true },
		.thread = self,
		.flags = flags,
	};

	if (!kind_is_socket(kind))
		return file_read_write(self, d, kind);
	/* Reads stop at the urgent mark, and no event tells of it once its byte is taken. */
	if (unlikely(flags & MSG_OOB) && reading)
		STORE(&d->disturbed, true, seq_cst);
	/* Whether these wait depends on the protocol, and mostly they do not. */
	if (reading && flags & (MSG_ERRQUEUE | MSG_OOB))
		return call_directly(self);
	/* These cannot be put together from pieces. */
	if (kind != KIND_MESSAGE && !t.call.dont_wait &&
	    (reading ? flags & MSG_WAITALL && flags & MSG_PEEK : flags & MSG_FASTOPEN))
		return call_unless_nonblocking(self);
	if (message)
		return transfer_message(&t, d);
	t.piece = (struct iovec){ POINTER_ARG(self, 1), ARG(self, 2) };
	if (kind == KIND_MESSAGE || ARG(self, 4))
		return run(&t, d, attempt_own_call);
	t.call.may_skip = reading && ARG(self, 2) > 0 && !(flags & ~(MSG_DONTWAIT | MSG_WAITALL));
	return run(&t, d, attempt_on_socket);
}
