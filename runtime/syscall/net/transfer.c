/* transfer.c - reads and writes on sockets, pipes and whatever else can be polled.
 * The first attempt is the program's own call, told not to wait. If that moves only part of what a
 * blocking call would, further attempts move the rest. */
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "io/poll_safety.h"
#include "sched/kernel/policy.h"
#include "syscall/file/fanotify.h"
#include "syscall/file/files.h"
#include "syscall/file/io_call.h"
#include "syscall/net/calls.h"
#include "syscall/net/messages.h"
#include "syscall/net/reply.h"
#include "syscall/net/socket_options.h"
#include "syscall/net/vector_attempt.h"
#include "syscall/signal/signals.h"

struct transfer {
	struct io_call call;
	struct thread *thread;
	struct iovec piece; /* what the next attempt moves, unless it is the program's own call */
	const struct iovec *vector; /* the program's; NULL if its call has one buffer */
	size_t vector_length;
	struct msghdr rest; /* what further attempts have yet to move */
	int flags;
	bool needs_one_call;
	bool has_envelope; /* an address, or control data */
};

static long attempt_on_socket(struct io_call *call)
{
	struct transfer *t = (struct transfer *)call;
	bool reading = call->direction == READING;
	long result = io_call_attempt(call, reading ? SYS_recvfrom : SYS_sendto,
				      (long)t->piece.iov_base, (long)t->piece.iov_len,
				      (t->flags & ~MSG_WAITALL) | MSG_DONTWAIT, 0, 0);

	call->emptied = reading && read_has_emptied(call->kind, result, t->piece.iov_len);
	return result;
}

static long attempt_piece(struct io_call *call)
{
	struct transfer *t = (struct transfer *)call;

	if (kind_is_stream(call->kind))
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
		return io_call_attempt(call, number, args[1], flags, 0, 0, 0);
	return io_call_attempt(call, number, args[1], args[2], flags, args[4], args[5]);
}

/* Sets `piece` to what is left of the buffer in which byte `done` lies. Returns the number of that
 * buffer, or -1 at the end. */
static long find_piece(struct transfer *t, size_t done)
{
	struct iovec whole = t->piece;

	for (size_t i = 0; i < (t->vector ? t->vector_length : 1); i++) {
		if (t->vector && USER_READ(&whole, &t->vector[i]))
			break;
		if (done < whole.iov_len) {
			t->piece = (struct iovec){ (char *)whole.iov_base + done,
						   whole.iov_len - done };
			return (long)i;
		}
		done -= whole.iov_len;
	}
	return -1;
}

static void limit_rest(struct msghdr *rest, size_t most)
{
	for (size_t i = 0; i < rest->msg_iovlen; i++) {
		rest->msg_iov[i].iov_len = MIN(rest->msg_iov[i].iov_len, most);
		most -= rest->msg_iov[i].iov_len;
	}
}

/* False if nothing is left. */
static bool advance_rest(struct msghdr *rest, size_t moved)
{
	for (; rest->msg_iovlen; rest->msg_iov++, rest->msg_iovlen--) {
		struct iovec *first = rest->msg_iov;

		if (moved < first->iov_len) {
			*first = (struct iovec){ (char *)first->iov_base + moved,
						 first->iov_len - moved };
			return true;
		}
		moved -= first->iov_len;
	}
	return false;
}

/* A call that has moved some bytes leaves the connection's error for the next call to report, and
 * does not read past the urgent mark. */
static bool socket_ends_call(struct io_call *call)
{
	int at_mark = 0, unread = 0;

	if (call->direction == WRITING)
		return io_call_poll(call, 0) & POLLHUP;
	if (!sys(SYS_ioctl, io_call_fd(call), SIOCATMARK, &at_mark) && at_mark)
		return true;
	if (!(io_call_poll(call, 0) & POLLHUP))
		return false;
	sys(SYS_ioctl, io_call_fd(call), FIONREAD, &unread);
	return !unread;
}

/* All the rest goes in each attempt: packets and records depend on where a call ends. */
static long attempt_rest(struct io_call *call)
{
	struct transfer *t = (struct transfer *)call;

	if (call->kind == KIND_PIPE)
		return attempt_vector(call, t->rest.msg_iov, t->rest.msg_iovlen);
	if (socket_ends_call(call))
		return 0;
	if (t->rest.msg_iovlen == 1) {
		t->piece = t->rest.msg_iov[0];
		return attempt_on_socket(call);
	}
	return io_call_attempt(call, call->direction == READING ? SYS_recvmsg : SYS_sendmsg,
			       (long)&t->rest, (t->flags & ~MSG_WAITALL) | MSG_DONTWAIT, 0, 0, 0);
}

static long block_for_rest_in(struct transfer *t, long number)
{
	const struct iovec *first = t->rest.msg_iov;

	if (number == SYS_recvmsg || number == SYS_sendmsg)
		return io_call_block(&t->call, number, (long[6]){ 0, (long)&t->rest, t->flags });
	if (number == SYS_readv || number == SYS_writev)
		return io_call_block(&t->call, number,
				     (long[6]){ 0, (long)first, (long)t->rest.msg_iovlen });
	return io_call_block(&t->call, number,
			     (long[6]){ 0, (long)first->iov_base, (long)first->iov_len, t->flags });
}

/* A socket's `write` has no flag against SIGPIPE. But a seccomp filter may allow nothing else. */
static long block_for_rest(struct transfer *t)
{
	if (t->call.kind != KIND_PIPE && t->call.direction == WRITING) {
		long result = block_for_rest_in(t, SYS_sendmsg);

		if (result != -ENOSYS)
			return result;
	}
	return block_for_rest_in(t, t->thread->call);
}

/* The monitor wants the carrier, which is no reason for a call to end short. */
static bool gives_way(struct transfer *t, long result)
{
	if (likely(result != -ERESTARTNOINTR) || thread_interrupted(t->thread) ||
	    thread_cancelled(t->thread))
		return false;
	thread_suspend(t->thread, STEP_YIELD);
	return true;
}

/* Returns how much more was moved. */
static long move_rest(struct transfer *t)
{
	struct io_call *call = &t->call;
	long done = 0, moved;

	call->passes = false; /* they went with the first byte */
	/* Once a socket has taken some bytes, the kernel raises no signal in that call. */
	if (call->direction == WRITING)
		t->flags |= MSG_NOSIGNAL;
	do {
		/* A Unix socket gives each buffer that it fills the whole timeout. */
		if (call->timed && call->direction == WRITING &&
		    socket_option(io_call_fd(call), SO_DOMAIN) == AF_UNIX)
			call->deadline = 0;
		moved = io_call_retry(call, attempt_rest);
		done += MAX(moved, 0);
	} while (moved > 0 ? advance_rest(&t->rest, moved) : gives_way(t, moved));
	if (moved > 0)
		return done;
	if (moved == ATTEMPT_IMPOSSIBLE || moved == -ENOSYS)
		while (gives_way(t, moved = block_for_rest(t)))
			continue;
	if (moved == -EPIPE && call->kind == KIND_PIPE)
		signal_note_broken_pipe(t->thread);
	return done + MAX(moved, 0);
}

/* After an attempt that moved `done` bytes of a call that moves all. */
static long finish(struct transfer *t, long done)
{
	long first = find_piece(t, done);

	if (likely(first < 0) || done >= LARGEST_TRANSFER ||
	    descriptor_is_nonblocking(io_call_descriptor(&t->call), io_call_fd(&t->call)))
		return done;
	size_t count = t->vector ? t->vector_length - first : 1,
	       size = count * sizeof(struct iovec);
	struct iovec only, *parts = count > 1 ? memory_alloc(size) : &only;

	if (!parts)
		return done;
	if (count == 1 || !user_copy(parts, t->vector + first, size)) {
		parts[0] = t->piece;
		t->rest = (struct msghdr){ .msg_iov = parts, .msg_iovlen = count };
		limit_rest(&t->rest, LARGEST_TRANSFER - done);
		done += move_rest(t);
	}
	if (count > 1)
		memory_free(parts, size);
	return done;
}

/* A deferred Fast Open connects in its first write. */
static bool must_block(const struct io_call *call, long result)
{
	return result == ATTEMPT_IMPOSSIBLE ||
	       (result == -EINPROGRESS && call->direction == WRITING && !call->dont_wait &&
		!descriptor_is_nonblocking(io_call_descriptor(call), io_call_fd(call)));
}

/* A short write seldom waits, and the policy must not take it for a wait. A deferred Fast Open that
 * is cut has sent data, though it reports none. A new connection mostly has its request already. */
static bool is_worth_an_attempt(const struct transfer *t, const struct descriptor *d)
{
	if (t->call.direction == WRITING)
		return t->piece.iov_len <= PIPE_BUF || t->call.kind == KIND_TCP;
	return t->call.kind == KIND_TCP && descriptor_is_new(d);
}

/* For a thread that has a kernel thread to itself. finish() completes a write that is cut. */
static long move_unaided(struct transfer *t, long (*attempt)(struct io_call *))
{
	struct io_call *call = &t->call;
	struct descriptor *d = io_call_descriptor(call);

	if (call->direction == READING ? t->flags & MSG_WAITALL : call->dont_wait)
		return ATTEMPT_IMPOSSIBLE;
	if (call->kind == KIND_EVENT && (poll_safety_examine(d, io_call_fd(call)) != SAFETY_SAFE ||
					 descriptor_may_be_signalfd(d, io_call_fd(call))))
		return ATTEMPT_IMPOSSIBLE;
	if (call->kind == KIND_EVENT && LOAD(&d->refuses_nowait, relaxed))
		policy_note_own_call(t->thread); /* see attempt_vector() */
	long result = is_worth_an_attempt(t, d) ? attempt(call) : -EAGAIN;

	return result == -EAGAIN ? io_call_unaided(call) : result;
}

/* Returns ATTEMPT_IMPOSSIBLE unless the call has been made in the carrier's batch. */
static long try_batch(struct transfer *t)
{
	struct io_call *call = &t->call;

	if (!kind_is_stream(call->kind))
		return ATTEMPT_IMPOSSIBLE;
	if (call->direction == READING) {
		reply_note_input(t->thread);
		return ATTEMPT_IMPOSSIBLE;
	}
	bool joins = !t->has_envelope && reply_is_for_batch(t->thread, io_call_fd(call));

	reply_note_send(t->thread, io_call_fd(call));
	if (!joins)
		return ATTEMPT_IMPOSSIBLE;
	return t->vector ? reply_with_vector(call, t->vector, t->vector_length, t->flags) :
			   reply_with_buffer(call, t->piece, t->flags);
}

/* Ends the call, after the first attempt that did not have to wait. */
static long conclude(struct transfer *t, long result)
{
	struct io_call *call = &t->call;
	bool moves_all = call->kind != KIND_MESSAGE && call->kind != KIND_EVENT &&
			 !call->dont_wait && (call->direction == WRITING || t->flags & MSG_WAITALL);

	if (unlikely(must_block(call, result)))
		result = io_call_block(call, t->thread->call, t->thread->context.args);
	else if (result > 0 && moves_all)
		result = finish(t, result);
	if (result > 0 && call->direction == WRITING)
		readiness_wake_peer(io_call_descriptor(call));
	io_call_end(call);
	return result;
}

static long run(struct transfer *t, struct descriptor *d, long (*attempt)(struct io_call *))
{
	struct thread *self = t->thread;
	struct io_call *call = &t->call;

	if (unlikely(t->needs_one_call || options_need_one_call(call, d, INT_ARG(self, 0))))
		return io_call_whole(call, self);
	call->only_looks = t->flags & MSG_PEEK; /* it may be waiting for input past an offset */
	if (!io_call_begin(call, self, d, INT_ARG(self, 0)))
		return -ERESTARTNOINTR;
	long result = try_batch(t);

	if (result == ATTEMPT_IMPOSSIBLE && unlikely(thread_has_kthread(self)))
		result = move_unaided(t, attempt);
	if (likely(result == ATTEMPT_IMPOSSIBLE))
		result = io_call_retry(call, attempt);
	return conclude(t, result);
}

/* For a write that at_once.c has begun. */
static OUT_OF_LINE long resume_write(struct thread *self, int flags)
{
	struct kthread *k = kthread_self();
	struct descriptor *d = descriptor_peek(INT_ARG(self, 0));
	struct transfer t = {
		.call = { .kind = k->begun_write.kind,
			  .direction = WRITING,
			  .dont_wait = flags & MSG_DONTWAIT },
		.thread = self,
		.piece = { POINTER_ARG(self, 1), ARG(self, 2) },
		.flags = flags,
	};
	long result = k->begun_write.result;

	k->begun_write.result = 0;
	io_call_take_over(&t.call, self, d, INT_ARG(self, 0));
	reply_note_send(self, INT_ARG(self, 0));
	return conclude(&t, result);
}

long call_read_write(struct thread *self)
{
	if (unlikely(kthread_self()->begun_write.result))
		return resume_write(self, 0);
	struct descriptor *d = descriptor_at(INT_ARG(self, 0));
	enum file_kind kind = descriptor_kind(d, INT_ARG(self, 0));
	bool reading = self->call == SYS_read || self->call == SYS_readv;
	bool vectored = self->call == SYS_readv || self->call == SYS_writev;

	if (!kind_is_socket(kind) && kind != KIND_PIPE &&
	    (kind != KIND_EVENT || !reading || is_fanotify(self, d, INT_ARG(self, 0))))
		return file_read_write(self, d, kind);
	struct transfer t = {
		.call = { .kind = kind, .direction = reading ? READING : WRITING },
		.thread = self,
	};

	if (vectored) {
		t.vector = POINTER_ARG(self, 1);
		t.vector_length = ARG(self, 2);
		return run(&t, d, attempt_own_call);
	}
	t.piece = (struct iovec){ POINTER_ARG(self, 1), ARG(self, 2) };
	if (ARG(self, 2) <= 0) /* an empty datagram needs buffer space too */
		return kind == KIND_MESSAGE && !reading ? call_unless_nonblocking(self) :
							  call_directly(self);
	t.call.may_skip = reading && kind != KIND_EVENT;
	return run(&t, d, attempt_piece);
}

/* Descriptors go with the first byte. Other control data holds for the whole call. */
static bool controls_whole_call(const struct msghdr *message)
{
	struct cmsghdr first;

	return message->msg_controllen >= sizeof(first) &&
	       !USER_READ(&first, message->msg_control) &&
	       (first.cmsg_level != SOL_SOCKET || first.cmsg_type != SCM_RIGHTS ||
		CMSG_ALIGN(first.cmsg_len) + sizeof(first) <= message->msg_controllen);
}

/* What cannot be put together from pieces. Each zero-copy call has a number that the program counts
 * on, and any piece of a receive may bring control data. */
static bool needs_one_call(const struct transfer *t, const struct msghdr *message)
{
	if (t->call.kind == KIND_OTHER)
		return true;
	if (t->call.kind == KIND_MESSAGE || t->call.dont_wait)
		return false;
	if (t->call.direction == WRITING)
		return t->flags & (MSG_FASTOPEN | MSG_ZEROCOPY) ||
		       (message && controls_whole_call(message));
	return t->flags & MSG_WAITALL &&
	       (t->flags & MSG_PEEK || (message && message->msg_controllen));
}

static long transfer_message(struct transfer *t, struct descriptor *d)
{
	struct msghdr message;

	if (USER_READ(&message, ARG(t->thread, 1)))
		return -EFAULT;
	if (t->call.direction == WRITING)
		t->call.passes = message_share_descriptors(&message);
	else if (t->call.kind != KIND_TCP)
		t->call.brings = message_capacity(&message);
	t->needs_one_call = needs_one_call(t, &message);
	t->has_envelope = message.msg_name || message.msg_controllen;
	t->vector = message.msg_iov;
	t->vector_length = message.msg_iovlen;
	long result = run(t, d, attempt_own_call);

	if (result >= 0 && t->call.brings)
		message_admit_descriptors(POINTER_ARG(t->thread, 1));
	return result;
}

long call_send_receive(struct thread *self)
{
	if (unlikely(kthread_self()->begun_write.result))
		return resume_write(self, INT_ARG(self, 3));
	struct descriptor *d = descriptor_at(INT_ARG(self, 0));
	enum file_kind kind = descriptor_kind(d, INT_ARG(self, 0));
	bool reading = self->call == SYS_recvfrom || self->call == SYS_recvmsg;
	bool message = self->call == SYS_recvmsg || self->call == SYS_sendmsg;
	int flags = INT_ARG(self, message ? 2 : 3);
	struct transfer t = {
		.call = { .kind = kind,
			  .direction = reading ? READING : WRITING,
			  .dont_wait = flags & MSG_DONTWAIT },
		.thread = self,
		.flags = flags,
	};

	if (!kind_is_socket(kind) && kind != KIND_OTHER)
		return file_read_write(self, d, kind);
	/* Reads stop at the urgent mark, and no event tells of it once its byte is taken. */
	if (unlikely(flags & MSG_OOB) && reading)
		STORE(&d->disturbed, true, seq_cst);
	/* Whether these wait depends on the protocol, and mostly they do not. */
	if (reading && flags & (MSG_ERRQUEUE | MSG_OOB))
		return call_directly(self);
	if (message)
		return transfer_message(&t, d);
	t.needs_one_call = needs_one_call(&t, NULL);
	t.piece = (struct iovec){ POINTER_ARG(self, 1), ARG(self, 2) };
	t.has_envelope = ARG(self, 4);
	if (kind == KIND_MESSAGE || t.has_envelope)
		return run(&t, d, attempt_own_call);
	t.call.may_skip = reading && ARG(self, 2) > 0 && !(flags & ~(MSG_DONTWAIT | MSG_WAITALL));
	return run(&t, d, attempt_on_socket);
}
