/* sockets.c - making, accepting and connecting sockets. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "syscall/calls.h"
#include "syscall/files.h"
#include "syscall/io_call.h"

long call_socket(struct thread *self)
{
	long fd = call_directly(self);

	if (fd >= 0)
		descriptor_created((int)fd, kind_of_socket(INT_ARG(self, 0), INT_ARG(self, 1),
							   INT_ARG(self, 2)));
	return fd;
}

long call_socketpair(struct thread *self)
{
	enum file_kind kind = kind_of_socket(INT_ARG(self, 0), INT_ARG(self, 1), INT_ARG(self, 2));
	long result = call_directly(self);
	int ends[2];

	if (!result && !USER_READ(&ends, ARG(self, 3))) {
		descriptor_created(ends[0], kind);
		descriptor_created(ends[1], kind);
	}
	return result;
}

/* accept has no flag against waiting, so one thread at a time looks first and then accepts. If
 * another process is quicker, the monitor rescues the carrier. */
static long attempt_accept(struct io_call *call)
{
	struct thread *self = call->waiter.thread;
	struct descriptor *d = io_call_descriptor(call);
	const long args[6] = { io_call_fd(call), ARG(self, 1), ARG(self, 2), ARG(self, 3) };
	long result = -EAGAIN;

	if (EXCHANGE(&d->accepting, true, acquire))
		return -EAGAIN; /* the other thread wakes this one when it leaves */
	if (io_call_is_readable(call) || !socket_option(io_call_fd(call), SO_ACCEPTCONN)) {
		readiness_set_busy(&call->waiter, false);
		result = thread_syscall(self, self->call, args);
	}
	STORE(&d->accepting, false, release);
	return result;
}

static long accept_blocking(struct thread *self, struct descriptor *d, enum file_kind kind)
{
	struct io_call call = { .kind = kind, .direction = READING };

	io_call_begin(&call, self, d, INT_ARG(self, 0));
	long fd = io_call_retry(&call, attempt_accept);

	if (fd == ATTEMPT_IMPOSSIBLE)
		fd = io_call_block(&call, self->call, self->context.args);
	io_call_end(&call);
	return fd;
}

long call_accept(struct thread *self)
{
	struct descriptor *d = descriptor_at(INT_ARG(self, 0));
	enum file_kind kind = descriptor_kind(d, INT_ARG(self, 0));

	if (!kind_is_socket(kind))
		return file_read_write(self, d, kind);
	long fd = descriptor_is_nonblocking(d, INT_ARG(self, 0)) ? call_directly(self) :
								   accept_blocking(self, d, kind);

	if (fd < 0)
		return fd;
	/* A listener of unknown past counts as a plain stream, but a new socket has no past. */
	if (kind == KIND_STREAM && socket_option((int)fd, SO_PROTOCOL) == IPPROTO_TCP)
		kind = KIND_TCP;
	descriptor_created((int)fd, kind);
	return fd;
}

long call_unless_nonblocking(struct thread *self)
{
	struct descriptor *d = descriptor_at(INT_ARG(self, 0));

	if (self->call == SYS_sendmmsg) /* it may carry descriptors */
		descriptors_all_shared();
	if (!d || descriptor_is_nonblocking(d, INT_ARG(self, 0)))
		return call_directly(self);
	return call_on_pool(self);
}

long call_setsockopt(struct thread *self)
{
	int level = INT_ARG(self, 1), option = INT_ARG(self, 2);
	long result = call_directly(self);

	if ((level == SOL_SOCKET && option == SO_RCVLOWAT) ||
	    (level == SOL_TCP && option == TCP_ULP))
		descriptor_forget(INT_ARG(self, 0));
	else if (level == SOL_SOCKET && (option == SO_RCVTIMEO_OLD || option == SO_SNDTIMEO_OLD ||
					 option == SO_RCVTIMEO_NEW || option == SO_SNDTIMEO_NEW))
		descriptor_modes_changed(INT_ARG(self, 0));
	return result;
}
