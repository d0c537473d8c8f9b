#include "syscall/net/reply.h"

#include "arch/user.h"

/* A batch of longer ones would not stay in the cache. */
enum { MOST_BYTES = 32 * KIB, MOST_PIECES = 64 };

/* The thread itself waits for a slow page. False if the piece is too long, or cannot be read. */
static bool bring_in(struct iovec piece, size_t *total)
{
	uintptr_t first = (uintptr_t)piece.iov_base;
	char byte;

	if (piece.iov_len > MOST_BYTES - *total)
		return false;
	*total += piece.iov_len;
	for (uintptr_t at = first; at - first < piece.iov_len; at = ALIGN_UP(at + 1, PAGE_BYTES))
		if (USER_READ(&byte, at))
			return false;
	return true;
}

static long send_in_batch(struct io_call *call, struct reply *reply)
{
	reply->fd = io_call_fd(call);
	long result = batch_send(call->waiter.thread, reply);

	/* The thread's own attempt raises SIGPIPE, or goes on to wait. */
	return result == BATCH_DECLINED || result == -EPIPE || result == -EAGAIN ?
		       ATTEMPT_IMPOSSIBLE :
		       result;
}

long reply_with_buffer(struct io_call *call, struct iovec buffer, int flags)
{
	size_t total = 0;

	if (flags & ~QUIET_SEND || !bring_in(buffer, &total) || !total)
		return ATTEMPT_IMPOSSIBLE;
	return send_in_batch(call, &(struct reply){ .buffer = buffer.iov_base, .length = total });
}

long reply_with_vector(struct io_call *call, const struct iovec *vector, size_t length, int flags)
{
	const struct msghdr message = { .msg_iov = (struct iovec *)vector, .msg_iovlen = length };
	struct iovec piece;
	size_t total = 0;

	if (length > MOST_PIECES || flags & ~QUIET_SEND)
		return ATTEMPT_IMPOSSIBLE;
	for (size_t i = 0; i < length; i++)
		if (USER_READ(&piece, &vector[i]) || !bring_in(piece, &total))
			return ATTEMPT_IMPOSSIBLE;
	return total ? send_in_batch(call, &(struct reply){ .message = &message }) :
		       ATTEMPT_IMPOSSIBLE;
}
