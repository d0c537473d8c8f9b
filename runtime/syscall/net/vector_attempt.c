/* RWF_NOWAIT does it all, but sockets and pipes take that only from Linux 6.4 on, and some other
 * files later or never. */
#include "syscall/net/vector_attempt.h"

#include <limits.h>
#include <sys/socket.h>

#include "io/poll_safety.h"
#include "sched/kernel/policy.h"
#include "syscall/call/call.h"
#include "syscall/net/brief_call.h"

static long plain_number(const struct io_call *call)
{
	return call->direction == READING ? SYS_readv : SYS_writev;
}

/* Where readv and writev return at once, and recvmsg and sendmsg would differ. */
static bool is_empty_or_wrong(const struct iovec *vector, size_t length)
{
	struct iovec piece = { NULL, 0 };

	for (size_t i = 0; i < length && length <= IOV_MAX && !piece.iov_len; i++)
		if (USER_READ(&piece, &vector[i]))
			return true;
	return !piece.iov_len;
}

static long attempt_as_message(struct io_call *call, const struct iovec *vector, size_t length)
{
	struct msghdr message = { .msg_iov = (struct iovec *)vector, .msg_iovlen = length };
	int fd = io_call_fd(call);

	if (is_empty_or_wrong(vector, length))
		return sys(plain_number(call), fd, vector, length);
	if (call->direction == READING)
		return io_call_attempt(call, SYS_recvmsg, (long)&message, MSG_DONTWAIT, 0, 0, 0);
	bool has_records =
		call->kind == KIND_MESSAGE && socket_option(fd, SO_TYPE) == SOCK_SEQPACKET;

	return io_call_attempt(call, SYS_sendmsg, (long)&message,
			       MSG_DONTWAIT | (has_records ? MSG_EOR : 0), 0, 0, 0);
}

/* If another user of the file is quicker, the call blocks and the monitor rescues the carrier. */
static long call_as_ready(struct io_call *call, const long args[6])
{
	readiness_set_busy(&call->waiter, false);
	return thread_syscall(call->waiter.thread, plain_number(call), args);
}

static bool is_full(struct io_call *call)
{
	return !io_call_poll(call, POLLOUT);
}

/* A pipe that polls as writable has a free page. One that does not may still have space in its
 * last, so only the blocking call can tell. */
static long attempt_pipe_write(struct io_call *call, const long args[6])
{
	const struct iovec *vector = (const struct iovec *)args[1];
	struct iovec only;

	if (descriptor_is_nonblocking(io_call_descriptor(call), io_call_fd(call)))
		return ATTEMPT_IMPOSSIBLE;
	if (args[2] == 1 && !USER_READ(&only, vector) && only.iov_len <= PIPE_BUF && !is_full(call))
		return call_as_ready(call, args);
	struct brief_call brief = {
		.number = SYS_writev, .args = args, .end = call, .stalls = is_full
	};
	long result = brief_call(&brief);

	/* If it was cut for another reason, no event need follow. */
	return result == -EAGAIN && !is_full(call) ? ATTEMPT_IMPOSSIBLE : result;
}

/* Other such files may fail a read at once, as an epoll set does, though they poll as not ready. */
static bool reads_timer(struct io_call *call, const struct iovec *vector)
{
	struct itimerspec setting;
	struct iovec first;

	return !USER_READ(&first, vector) && first.iov_len >= sizeof(uint64_t) &&
	       !sys(SYS_timerfd_gettime, io_call_fd(call), &setting);
}

long attempt_vector(struct io_call *call, const struct iovec *vector, size_t length)
{
	struct descriptor *d = io_call_descriptor(call);

	if (likely(!LOAD(&d->refuses_nowait, relaxed))) {
		long result = io_call_attempt(
			call, call->direction == READING ? SYS_preadv2 : SYS_pwritev2, (long)vector,
			(long)length, -1, -1, RWF_NOWAIT);

		if (likely(result != -EOPNOTSUPP))
			return result;
		STORE(&d->refuses_nowait, true, relaxed);
	}
	const long args[6] = { io_call_fd(call), (long)vector, (long)length };

	if (kind_is_socket(call->kind))
		return attempt_as_message(call, vector, length);
	if (call->direction == WRITING)
		return attempt_pipe_write(call, args);
	if (call->kind == KIND_EVENT && poll_safety_examine(d, io_call_fd(call)) != SAFETY_SAFE)
		return ATTEMPT_IMPOSSIBLE;
	if (io_call_poll(call, POLLIN) || is_empty_or_wrong(vector, length)) {
		/* A kernel thread of its own would spare it the look. */
		if (call->kind == KIND_EVENT && !thread_has_kthread(call->waiter.thread))
			policy_note_pool_call(call->waiter.thread, clock_ticks());
		return call_as_ready(call, args);
	}
	return call->kind == KIND_PIPE || reads_timer(call, vector) ? -EAGAIN : ATTEMPT_IMPOSSIBLE;
}
