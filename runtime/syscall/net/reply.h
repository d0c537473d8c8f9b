/* reply.h - finds the send that ends a thread's answer to a request, for the carrier's batch.
 * Each send in a batch costs its thread a trip through the queue. So only the last one goes there,
 * after which the thread would mostly wait anyway. An answer is taken to have as many sends as the
 * one before. */
#pragma once

#include <sys/uio.h>

#include "syscall/file/io_call.h"

/* For every transfer on a stream socket. True if it seems to end a reply. */
static inline bool reply_ends_with(struct thread *self, enum direction direction)
{
	if (direction == WRITING)
		return self->reply.sends < UINT8_MAX &&
		       ++self->reply.sends == self->reply.usual_sends;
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
