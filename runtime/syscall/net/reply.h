/* reply.h - finds the send that ends a thread's answer to a request, for the carrier's batch.
 * Each send in a batch costs its thread a trip through the queue. So only the last one goes there,
 * after which the thread would mostly wait anyway. An answer is taken to have as many sends as the
 * one before. */
#pragma once

#include <sys/uio.h>

#include "io/batch.h"
#include "syscall/file/io_call.h"

/* These three are for transfers on stream sockets. */
static inline void reply_note_input(struct thread *self)
{
	if (self->reply.sends)
		self->reply.usual_sends = self->reply.sends;
	self->reply.sends = 0;
}

static inline void reply_note_send(struct thread *self, int fd)
{
	self->reply.sends += self->reply.sends < UINT8_MAX;
	if (self->reply.sends == self->reply.usual_sends && self->reply.sockets[0] != (uint8_t)fd) {
		self->reply.sockets[1] = self->reply.sockets[0];
		self->reply.sockets[0] = (uint8_t)fd;
	}
}

/* Before the send is noted. A proxy's thread has two sockets. A pool's worker would go on to
 * another connection with no wait, and may hold a lock that this one's next request needs. */
static inline bool reply_is_for_batch(const struct thread *self, int fd)
{
	return self->reply.sends + 1 == self->reply.usual_sends &&
	       (self->reply.sockets[0] == (uint8_t)fd || self->reply.sockets[1] == (uint8_t)fd) &&
	       batch_is_worthwhile();
}

/* Each returns the result of one attempt in a batch, or else ATTEMPT_IMPOSSIBLE: nothing has been
 * sent, and the call is to be made in the usual way. */
long reply_with_buffer(struct io_call *call, struct iovec buffer, int flags);
/* `vector` is in the program's memory. */
long reply_with_vector(struct io_call *call, const struct iovec *vector, size_t length, int flags);
