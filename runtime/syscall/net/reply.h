/* reply.h - finds the send that ends a thread's answer to a request, for the carrier's batch.
 * Each send in a batch costs its thread a trip through the queue. So only the last one goes there,
 * after which the thread would mostly wait anyway. An answer is taken to have as many sends as the
 * one before. */
#pragma once

#include <sys/uio.h>

#include "syscall/file/io_call.h"

/* A proxy's thread has two. A pool's worker would go on to another connection with no wait, and may
 * hold a lock that the next request of this one needs. */
static inline bool reply_is_on_own_socket(struct thread *self, uint8_t fd)
{
	uint8_t *sockets = self->reply.sockets;
	bool is_known = fd == sockets[0] || fd == sockets[1];

	if (fd != sockets[0]) {
		sockets[1] = sockets[0];
		sockets[0] = fd;
	}
	return is_known;
}

/* For every transfer on a stream socket. True if it seems to end such a reply. */
static inline bool reply_ends_with(const struct io_call *call)
{
	struct thread *self = call->waiter.thread;

	if (call->direction == WRITING)
		return self->reply.sends < UINT8_MAX &&
		       ++self->reply.sends == self->reply.usual_sends &&
		       reply_is_on_own_socket(self, (uint8_t)io_call_fd(call));
	if (self->reply.sends)
		self->reply.usual_sends = self->reply.sends;
	self->reply.sends = 0;
	return false;
}

/* Each returns the result of one attempt in a batch, or else ATTEMPT_IMPOSSIBLE: nothing has been
 * sent, and the call is to be made in the usual way. */
long reply_with_buffer(struct io_call *call, struct iovec buffer, int flags);
/* `vector` is in the program's memory. */
long reply_with_vector(struct io_call *call, const struct iovec *vector, size_t length, int flags);
