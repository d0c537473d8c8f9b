/* sockets.c - making, accepting and connecting sockets. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "io/headroom.h"
#include "io/reopening.h"
#include "sched/home.h"
#include "syscall/file/calls.h"
#include "syscall/file/fd_alloc.h"
#include "syscall/file/files.h"
#include "syscall/file/io_call.h"
#include "syscall/net/brief_call.h"
#include "syscall/net/calls.h"
#include "syscall/net/socket_options.h"

long call_socket(struct thread *self)
{
	long fd = call_creating(self);

	if (fd >= 0)
		descriptor_created((int)fd, kind_of_socket(INT_ARG(self, 0), INT_ARG(self, 1),
							   INT_ARG(self, 2)));
	return fd;
}

long call_socketpair(struct thread *self)
{
	return create_pair(self, POINTER_ARG(self, 3),
			   kind_of_socket(INT_ARG(self, 0), INT_ARG(self, 1), INT_ARG(self, 2)));
}

static bool listens(struct descriptor *d, int fd)
{
	if (!LOAD(&d->listens, relaxed) && socket_option(fd, SO_ACCEPTCONN))
		STORE(&d->listens, true, relaxed);
	return LOAD(&d->listens, relaxed);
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
	if (io_call_poll(call, POLLIN) || !listens(d, io_call_fd(call))) {
		readiness_set_busy(&call->waiter, false);
		result = thread_syscall(self, self->call, args);
	} else if (!call->began && headroom_is_exhausted()) {
		result = -EMFILE; /* the kernel takes an fd before it waits */
	}
	STORE(&d->accepting, false, release);
	return result;
}

static long accept_when_ready(struct thread *self, struct descriptor *d, enum file_kind kind)
{
	struct io_call call = { .kind = kind, .direction = READING };

	if (!io_call_begin(&call, self, d, INT_ARG(self, 0)))
		return -ERESTARTNOINTR;
	long fd = io_call_unaided(&call);

	if (fd == ATTEMPT_IMPOSSIBLE)
		fd = io_call_retry(&call, attempt_accept);
	if (fd == ATTEMPT_IMPOSSIBLE)
		fd = io_call_block(&call, self->call, self->context.args);
	io_call_end(&call);
	return fd;
}

static long accept_once(struct thread *self, struct descriptor *d, enum file_kind kind)
{
	if (kind == KIND_OTHER || !d) /* a socket with a low-water mark, perhaps */
		return call_unless_nonblocking(self);
	if (!kind_is_socket(kind) || descriptor_is_nonblocking(d, INT_ARG(self, 0)) ||
	    (self->call == SYS_accept4 && INT_ARG(self, 3) & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)))
		return call_directly(self);
	return accept_when_ready(self, d, kind);
}

/* A listener of unknown past counts as a plain stream, but a new socket has no past. The listener's
 * number may have become another file's during the call. */
static bool has_accepted_tcp(struct descriptor *d, uint32_t generation, int fd)
{
	/* Acquire pairs with the release below: the generation is then at least that one's. */
	bool is_tcp = LOAD(&d->listens_for_tcp, acquire) &&
		      LOAD((_Atomic uint32_t *)&d->generation, relaxed) == generation;

	if (is_tcp || socket_option(fd, SO_PROTOCOL) != IPPROTO_TCP)
		return is_tcp;
	descriptor_lock(d);
	if (d->generation == generation)
		STORE(&d->listens_for_tcp, true, release);
	descriptor_unlock(d);
	return true;
}

long call_accept(struct thread *self)
{
	struct descriptor *d = descriptor_at(INT_ARG(self, 0));
	enum file_kind kind = descriptor_kind(d, INT_ARG(self, 0));
	uint32_t generation = d ? LOAD((_Atomic uint32_t *)&d->generation, relaxed) : 0;
	unsigned misses = 0;
	long fd;

	do {
		taking_begin(self, TAKES_FIRST);
		fd = accept_once(self, d, kind);
		taking_end(self);
	} while (unlikely(fd == -EMFILE) && headroom_reclaim(self, 0, &misses));
	if (fd < 0)
		return fd;
	headroom_admit(self, (int)fd);
	if (kind == KIND_STREAM && has_accepted_tcp(d, generation, (int)fd))
		kind = KIND_TCP;
	if (kind == KIND_TCP && topology.node_count > 1)
		home_note_connection(self, socket_option((int)fd, SO_INCOMING_CPU));
	if (unlikely(LOAD(&options_may_matter[READING], relaxed)) &&
	    socket_option((int)fd, SO_RCVLOWAT) > 1) /* the listener's */
		kind = KIND_OTHER;
	descriptor_created((int)fd, kind);
	if (d && descriptor_may_refuse_waits(d)) /* it has the listener's timeouts */
		descriptor_shared((int)fd);
	return fd;
}

/* Asking again would start anew after a shutdown, so a failure is read from the socket. */
static long attempt_finish_connect(struct io_call *call)
{
	const struct sockaddr nowhere = { .sa_family = AF_UNSPEC };
	struct thread *self = call->waiter.thread;
	int fd = io_call_fd(call), state = io_call_poll(call, POLLOUT);

	if (!state)
		return -EAGAIN;
	int error = state & POLLHUP ? socket_option(fd, SO_ERROR) : 0;

	if (!error)
		return thread_syscall(self, SYS_connect,
				      (long[6]){ fd, ARG(self, 1), ARG(self, 2) });
	sys(SYS_connect, fd, &nowhere, sizeof(nowhere));
	return -error;
}

static bool is_connecting(int fd)
{
	uint8_t state = 0; /* the first member of tcp_info */
	socklen_t size = sizeof(state);

	sys(SYS_getsockopt, fd, SOL_TCP, TCP_INFO, &state, &size);
	return state == TCP_SYN_SENT || state == TCP_SYN_RECV;
}

/* A TCP handshake goes on when its call is interrupted. */
static long connect_blocking(struct io_call *call)
{
	struct thread *self = call->waiter.thread;
	struct brief_call brief = { .number = SYS_connect,
				    .args = self->context.args,
				    .end = call };
	int fd = io_call_fd(call);
	bool again = call->kind == KIND_TCP &&
		     descriptor_timeout(io_call_descriptor(call), fd, WRITING) != NEVER &&
		     is_connecting(fd);
	long result = brief_call(&brief);

	if (result != -EAGAIN || !brief.cut)
		return result;
	if (call->kind != KIND_TCP) /* nothing tells a Unix socket when the backlog has space */
		return ATTEMPT_IMPOSSIBLE;
	result = io_call_retry(call, attempt_finish_connect);
	if (result != -EAGAIN)
		return result;
	return again ? -EALREADY : -EINPROGRESS;
}

long call_connect(struct thread *self)
{
	int fd = INT_ARG(self, 0);
	struct descriptor *d = descriptor_at(fd);
	struct io_call call = { .kind = descriptor_kind(d, fd), .direction = WRITING };

	if (!d)
		return call_unless_nonblocking(self);
	if (descriptor_is_nonblocking(d, fd) ||
	    (call.kind == KIND_MESSAGE && socket_option(fd, SO_TYPE) != SOCK_SEQPACKET))
		return call_directly(self);
	if (call.kind != KIND_TCP && socket_option(fd, SO_DOMAIN) != AF_UNIX)
		return call_unless_nonblocking(self);
	if (!io_call_begin(&call, self, d, fd))
		return -ERESTARTNOINTR;
	long result = connect_blocking(&call);

	if (result == ATTEMPT_IMPOSSIBLE)
		result = io_call_block(&call, SYS_connect, self->context.args);
	io_call_end(&call);
	return result;
}

static void alert_calls(struct descriptor *d)
{
	descriptor_lock(d);
	readiness_announce_locked(d, EVERY_EVENT);
	descriptor_unlock(d);
}

/* Can a writer be waiting for the direction that has been shut down? */
static bool is_congested(int fd, int how)
{
	struct pollfd file = { fd, POLLOUT, 0 };
	int unread = 1;

	if (how == SHUT_WR)
		return sys_poll(&file, 1, 0) != 1 || !(file.revents & POLLOUT);
	if (socket_option(fd, SO_TYPE) == SOCK_STREAM) /* messages can be empty */
		sys(SYS_ioctl, fd, FIONREAD, &unread);
	return unread;
}

/* On the socket with this identity, or on all if it is 0. Only a socket that a writer has waited
 * for is watched for room. */
static void alert_writers(uint64_t identity)
{
	for (int fd = descriptor_next(0); fd >= 0; fd = descriptor_next(fd + 1)) {
		struct descriptor *d = descriptor_peek(fd);

		if (!(d->watched & EPOLLOUT) || !d->waiters.first ||
		    LOAD(&d->kind, relaxed) == KIND_TCP)
			continue;
		descriptor_lock(d);
		if (identity && d->waiters.first && !LOAD(&d->identity, relaxed))
			STORE(&d->identity, descriptor_identify(fd), relaxed);
		if (!identity || LOAD(&d->identity, relaxed) == identity)
			readiness_announce_locked(d, EVERY_EVENT);
		descriptor_unlock(d);
	}
}

/* No event tells a writer that waits on a Unix socket of a shutdown in one direction. One in
 * another process looks again by itself. */
long call_shutdown(struct thread *self)
{
	long result = call_directly(self);
	int fd = INT_ARG(self, 0), how = INT_ARG(self, 1);
	struct descriptor *d = result ? NULL : descriptor_at(fd);

	if (!d || LOAD(&d->kind, relaxed) == KIND_TCP)
		return result;
	struct descriptor *peer = LOAD(&d->peer, relaxed);
	struct descriptor *writers_at = how != SHUT_RD				? d :
					peer && LOAD(&peer->peer, relaxed) == d ? peer :
										  NULL;

	alert_calls(d);
	if (peer)
		alert_calls(peer);
	if (how != SHUT_RDWR && !(writers_at && descriptor_is_private(writers_at)) &&
	    socket_option(fd, SO_DOMAIN) == AF_UNIX && is_congested(fd, how))
		alert_writers(how == SHUT_WR ? descriptor_identify(fd) : 0);
	return 0;
}
