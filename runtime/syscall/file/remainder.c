#include "syscall/file/remainder.h"

#include <fcntl.h>
#include <linux/major.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "io/fd/descriptor.h"
#include "syscall/call/call.h"
#include "syscall/signal/signals.h"
#include "syscall/signal/stops.h"

struct piece {
	long number, args[6];
	long length;
};

struct transfer {
	struct thread *thread;
	struct pool_call call;
	uint32_t stops;
	int64_t began;	  /* its socket's timeout counts from here; 0 if it has no socket */
	int64_t tried_at; /* when the kernel was last given the call */
};

struct socket_timeout {
	long fd;
	int64_t span; /* 0 if there is none */
	bool sends;
};

static struct stat status_of(long fd)
{
	struct stat status = { 0 };

	sys(SYS_fstat, fd, &status);
	return status;
}

static bool is_memory_device(long fd)
{
	enum { MINOR_BITS = 8, KERNEL_LOG_MINOR = 11 };
	struct stat status = status_of(fd);

	return S_ISCHR(status.st_mode) && status.st_rdev >> MINOR_BITS == MEM_MAJOR &&
	       status.st_rdev % (1 << MINOR_BITS) < KERNEL_LOG_MINOR;
}

static bool waits_for_all(long fd, long flags)
{
	int at_mark = 0;

	if ((flags & (MSG_WAITALL | MSG_PEEK)) != MSG_WAITALL ||
	    socket_option((int)fd, SO_TYPE) != SOCK_STREAM)
		return false;
	sys(SYS_ioctl, fd, SIOCATMARK, &at_mark);
	return !at_mark;
}

/* The rest of the buffer in which byte `done` lies; empty at the end. */
static struct iovec rest_of_vector(const struct iovec *vector, size_t length, size_t done)
{
	struct iovec part;

	for (size_t i = 0; i < length && !USER_READ(&part, &vector[i]); i++) {
		if (done < part.iov_len)
			return (struct iovec){ (char *)part.iov_base + done, part.iov_len - done };
		done -= part.iov_len;
	}
	return (struct iovec){ NULL, 0 };
}

static struct iovec rest_of_buffers(long number, const long args[6], long done)
{
	struct msghdr message;

	switch (number) {
	case SYS_readv:
	case SYS_writev:
	case SYS_preadv:
	case SYS_preadv2:
	case SYS_pwritev2:
		return rest_of_vector((const struct iovec *)args[1], args[2], done);
	case SYS_recvmsg:
	case SYS_sendmsg:
		/* Control data ends a receive. */
		if (USER_READ(&message, args[1]) ||
		    (number == SYS_recvmsg && message.msg_controllen))
			return (struct iovec){ NULL, 0 };
		return rest_of_vector(message.msg_iov, message.msg_iovlen, done);
	default:
		return (struct iovec){ (char *)args[1] + done, MAX(args[2] - done, 0) };
	}
}

/* Has no length if the call was complete, or may have been short for a reason of its own. */
static struct piece next_from_memory(long number, const long args[6], long done)
{
	struct iovec rest = rest_of_buffers(number, args, done);
	long fd = args[0], flags = args[number == SYS_recvmsg || number == SYS_sendmsg ? 2 : 3];
	long length = (long)MIN(rest.iov_len, (size_t)(LARGEST_TRANSFER - done));
	struct piece next = { SYS_write, { fd, (long)rest.iov_base, length }, length };

	if (likely(!length))
		return next;
	switch (number) {
	case SYS_sendto:
	case SYS_sendmsg:
		next.number = SYS_sendto;
		next.args[3] = (flags & ~MSG_FASTOPEN) | MSG_NOSIGNAL;
		break;
	case SYS_recvfrom:
	case SYS_recvmsg:
		next.number = SYS_recvfrom;
		next.args[3] = flags;
		next.length = waits_for_all(fd, flags) ? length : 0;
		break;
	case SYS_pwritev2:
		next.length = args[3] == -1 && !args[5] ? length : 0;
		break;
	case SYS_write:
	case SYS_writev:
		break;
	default:
		next.number = SYS_read;
		next.length = is_memory_device(fd) ? length : 0;
	}
	return next;
}

static OUT_OF_LINE struct piece next_piece(long number, const long args[6], long done)
{
	struct piece next = { .number = number };
	int length_index = 4;

	memcpy(next.args, args, sizeof(next.args));
	switch (number) {
	case SYS_read:
	case SYS_readv:
	case SYS_pread64:
	case SYS_preadv:
	case SYS_preadv2:
	case SYS_write:
	case SYS_writev:
	case SYS_pwritev2:
	case SYS_recvfrom:
	case SYS_recvmsg:
	case SYS_sendto:
	case SYS_sendmsg:
		return next_from_memory(number, args, done);
	case SYS_getrandom:
		next.args[0] += done;
		length_index = 1;
		break;
	case SYS_sendfile: /* into a pipe, it ends when that is full */
		if (done == args[3] || S_ISFIFO(status_of(args[0]).st_mode))
			return next;
		length_index = 3;
		break;
	case SYS_splice: /* out of a pipe, it ends when that is empty */
		if (done == args[4] || S_ISFIFO(status_of(args[2]).st_mode))
			return next;
		next.args[5] |= SPLICE_F_NONBLOCK;
		break;
	case SYS_copy_file_range:
		break;
	default:
		return next;
	}
	next.length = (long)MIN((size_t)args[length_index], LARGEST_TRANSFER) - done;
	next.args[length_index] = next.length;
	return next;
}

static bool receives(long number)
{
	return number == SYS_read || number == SYS_readv || number == SYS_preadv2 ||
	       number == SYS_recvfrom || number == SYS_recvmsg || number == SYS_recvmmsg ||
	       number == SYS_accept || number == SYS_accept4;
}

static bool is_splice(long number)
{
	return number == SYS_splice || number == SYS_sendfile;
}

/* The other end of a splice is a pipe or a file, so a call has one socket at most. */
static OUT_OF_LINE struct socket_timeout timeout_of(long number, const long args[6])
{
	struct socket_timeout timeout = { args[0], 0, !receives(number) && number != SYS_splice };

	if (is_splice(number) && !socket_option((int)timeout.fd, SO_TYPE)) {
		timeout.fd = args[number == SYS_splice ? 2 : 1];
		timeout.sends = !timeout.sends;
	}
	timeout.span = socket_timeout((int)timeout.fd, timeout.sends ? WRITING : READING);
	return timeout;
}

static OUT_OF_LINE long resume_timed(struct transfer *t, struct socket_timeout timeout)
{
	long result = timed_call_resume(t->thread, &t->call, t->stops,
					time_add(t->began, timeout.span), &t->tried_at);

	if (t->call.number != SYS_connect)
		return result == CALL_OVERDUE ? -EAGAIN : result;
	if (result != CALL_OVERDUE && result != -EALREADY)
		return result;
	return socket_option((int)timeout.fd, SO_DOMAIN) == AF_UNIX ? -EAGAIN : -EINPROGRESS;
}

/* The kernel restarts no call on a socket with a timeout, even if another kernel thread has taken
 * the signal. Other files may have reasons of their own for EINTR. */
static long make_call(struct transfer *t)
{
	for (;;) {
		long result = pool_attempt(t->thread, &t->call);

		if (likely(result != CALL_CUT && result != -EINTR))
			return result;
		struct socket_timeout timeout = t->began ?
							timeout_of(t->call.number, t->call.args) :
							(struct socket_timeout){ 0 };

		if (timeout.span)
			return resume_timed(t, timeout);
		if (result == -EINTR)
			return result;
	}
}

/* Does the socket's timeout leave time for more? Where Linux grants it anew for each buffer that it
 * fills, nothing tells when it last did. That was after the last try began, and within the timeout.
 */
static bool has_time_left(struct transfer *t, struct socket_timeout timeout, bool was_cut)
{
	int64_t now = clock_now();

	if (timeout.sends &&
	    (is_splice(t->call.number) || socket_option((int)timeout.fd, SO_DOMAIN) == AF_UNIX))
		t->began = was_cut && now - t->tried_at >= timeout.span ? now : t->tried_at;
	return now - t->began < timeout.span;
}

/* The kernel may cut a call for a signal that another kernel thread then takes, so no handler here
 * tells of it. True if the piece before this one had no other reason to be short that would make
 * going on wrong. */
static OUT_OF_LINE bool may_go_on(const struct piece *next)
{
	bool has_source = next->number == SYS_splice || next->number == SYS_copy_file_range;
	struct pollfd file = { .fd = (int)next->args[has_source ? 2 : 0] };
	struct rlimit limit = { 0, 0 };

	if (next->number == SYS_getrandom || next->number == SYS_read)
		return true;
	if (sys(SYS_fcntl, file.fd, F_GETFL) & O_NONBLOCK)
		return false;
	mode_t mode = status_of(file.fd).st_mode;

	if (S_ISREG(mode))
		return next->number != SYS_write && !sys(SYS_getrlimit, RLIMIT_FSIZE, &limit) &&
		       limit.rlim_cur == RLIM_INFINITY;
	return (S_ISFIFO(mode) || S_ISSOCK(mode) ||
		descriptor_kind(descriptor_at(file.fd), file.fd) == KIND_TERMINAL) &&
	       sys_poll(&file, 1, 0) <= 0;
}

/* Returns all that has moved. */
static long finish(struct transfer *t, long number, const long args[6], long done)
{
	struct thread *self = t->thread;

	for (bool was_cut = t->call.cut;;) {
		struct piece next = next_piece(number, args, done);

		if (likely(next.length <= 0) || thread_interrupted(self) ||
		    !(was_cut || may_go_on(&next)))
			return done;
		struct socket_timeout timeout =
			t->began ? timeout_of(number, args) : (struct socket_timeout){ 0 };

		t->call = (struct pool_call){ .number = next.number,
					      .args = next.args,
					      .stays = t->call.stays };
		if (timeout.span && !has_time_left(t, timeout, was_cut))
			return done;
		long moved = timeout.span ? resume_timed(t, timeout) : make_call(t);

		if (moved <= 0 && moved != -ERESTARTNOINTR)
			return done;
		/* The monitor wants the carrier for another thread. */
		if (moved < 0 && self->run.in_fiber)
			thread_suspend(self, STEP_YIELD);
		done += MAX(moved, 0);
		was_cut = t->call.cut || moved < 0 || moved == next.length;
	}
}

/* Only with the sentry can a stop be told from a false interruption. io_call.c starts it for the
 * other calls. */
static void note_beginning(struct transfer *t)
{
	long number = t->call.number;
	struct descriptor *d = descriptor_peek((int)t->call.args[0]);

	if (number == SYS_getrandom ||
	    (d && !is_splice(number) && !kind_may_be_socket(LOAD(&d->kind, relaxed))))
		return;
	if ((!d || (is_splice(number) && !t->call.stays)) && !stops_are_watched() &&
	    timeout_of(number, t->call.args).span)
		stops_watch();
	t->stops = stops_so_far();
	t->began = t->tried_at = clock_now();
}

/* Pieces would not add up to these, when the call may be a socket's. */
static bool is_fragile(long number, const long args[6])
{
	long flags = number == SYS_recvmsg ? args[2] : number == SYS_recvfrom ? args[3] : 0;

	if (number == SYS_recvmmsg || number == SYS_sendmmsg)
		return !(args[3] & MSG_DONTWAIT);
	return receives(number) && !(flags & MSG_DONTWAIT) &&
	       (flags & MSG_WAITALL || socket_option((int)args[0], SO_RCVLOWAT) > 1);
}

static long make_in_full(struct thread *self, long number, const long args[6], bool on_pool)
{
	struct transfer t = {
		self, { .number = number, .args = args, .stays = !on_pool }, 0, 0, 0
	};

	note_beginning(&t);
	t.call.is_fragile = t.began && is_fragile(number, args);
	long done = make_call(&t);

	if (done <= 0 || ((number == SYS_read || number == SYS_write) && done == args[2]))
		return done;
	return finish(&t, number, args, done);
}

long call_directly_in_full(struct thread *self)
{
	return make_in_full(self, self->call, self->context.args, false);
}

long syscall_in_full(struct thread *self, long number, const long args[6])
{
	return make_in_full(self, number, args, false);
}

long call_on_pool_in_full(struct thread *self)
{
	return make_in_full(self, self->call, self->context.args, true);
}

long pool_syscall_in_full(struct thread *self, long number, const long args[6])
{
	return make_in_full(self, number, args, true);
}
