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

static long make_call(struct thread *self, struct pool_call *call, bool on_pool)
{
	long result = on_pool ? pool_make_call(self, call) : POOL_DECLINED;

	if (result != POOL_DECLINED)
		return result;
	uint32_t signals_seen = LOAD(&kthread_self()->signals_seen, relaxed);

	result = thread_syscall(self, call->number, call->args);
	call->cut = LOAD(&kthread_self()->signals_seen, relaxed) != signals_seen;
	return result;
}

/* The kernel may cut a call for a signal that another kernel thread then takes, so no handler here
 * tells of it. True if the piece before this one had no other reason to be short that would make
 * going on wrong. */
static OUT_OF_LINE bool may_go_on(const struct piece *next)
{
	bool has_source = next->number == SYS_splice || next->number == SYS_copy_file_range;
	struct pollfd file = { .fd = (int)next->args[has_source ? 2 : 0] };
	struct timeval timeout = { 0, 0 };
	socklen_t size = sizeof(timeout);
	struct rlimit limit = { 0, 0 };

	if (next->number == SYS_getrandom || next->number == SYS_read)
		return true;
	if (sys(SYS_fcntl, file.fd, F_GETFL) & O_NONBLOCK)
		return false;
	mode_t mode = status_of(file.fd).st_mode;

	if (S_ISREG(mode))
		return next->number != SYS_write && !sys(SYS_getrlimit, RLIMIT_FSIZE, &limit) &&
		       limit.rlim_cur == RLIM_INFINITY;
	sys(SYS_getsockopt, file.fd, SOL_SOCKET,
	    next->number == SYS_recvfrom ? SO_RCVTIMEO : SO_SNDTIMEO, &timeout, &size);
	return (S_ISFIFO(mode) || S_ISSOCK(mode) ||
		descriptor_kind(descriptor_at(file.fd), file.fd) == KIND_TERMINAL) &&
	       !timeout.tv_sec && !timeout.tv_usec && sys_poll(&file, 1, 0) <= 0;
}

/* The kernel restarts no call on a socket with a timeout. Other files may have reasons of their own
 * for that error. */
static OUT_OF_LINE bool must_begin_again(struct thread *self, const struct pool_call *call,
					 uint32_t stops)
{
	return stops_are_watched() && is_false_interruption(self, stops) &&
	       (S_ISSOCK(status_of(call->args[0]).st_mode) ||
		(call->number == SYS_splice && S_ISSOCK(status_of(call->args[2]).st_mode)));
}

static long make_in_full(struct thread *self, long number, const long args[6], bool on_pool)
{
	struct pool_call call = { .number = number, .args = args };
	uint32_t stops = stops_so_far();
	long done;

	do
		done = make_call(self, &call, on_pool);
	while (unlikely(done == -EINTR) && must_begin_again(self, &call, stops));
	if ((number == SYS_read || number == SYS_write) && done == args[2])
		return done;
	for (bool was_cut = call.cut; done > 0;) {
		struct piece next = next_piece(number, args, done);

		if (likely(next.length <= 0) || thread_interrupted(self) ||
		    !(was_cut || may_go_on(&next)))
			break;
		call = (struct pool_call){ .number = next.number, .args = next.args };
		long moved = make_call(self, &call, on_pool);

		if (moved <= 0 && moved != -ERESTARTNOINTR)
			break;
		/* The monitor wants the carrier for another thread. */
		if (moved < 0 && self->run.in_fiber)
			thread_suspend(self, STEP_YIELD);
		done += MAX(moved, 0);
		was_cut = call.cut || moved < 0 || moved == next.length;
	}
	return done;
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
