/* descriptors.c - calls that make, copy, change and close descriptors. */
#include <fcntl.h>
#include <linux/close_range.h>
#include <sys/file.h>
#include <sys/ioctl.h>

#include "io/hidden.h"
#include "io/readiness.h"
#include "syscall/calls.h"

/* Another thread may have looked at the number while it was being closed. */
static void forget_unless_reused(int fd)
{
	struct descriptor *d = descriptor_peek(fd);

	if (d && !d->private_in && (LOAD(&d->kind, relaxed) != KIND_UNKNOWN || d->watched))
		descriptor_forget(fd);
}

/* Never repeated, and never given up: the number is gone whatever the result. */
static long close_for_good(struct thread *self)
{
	return thread_syscall_to_end(self->call, self->context.args);
}

long call_close(struct thread *self)
{
	int fd = INT_ARG(self, 0);

	if (descriptor_is_hidden(fd))
		return -EBADF;
	readiness_vacate(self, fd);
	long result = close_for_good(self);

	forget_unless_reused(fd);
	return result;
}

static void close_span(unsigned first, unsigned last)
{
	sys(SYS_close_range, first, last, 0);
	for (int fd = descriptor_next(first); (unsigned)fd <= last && fd >= 0;
	     fd = descriptor_next(fd + 1))
		forget_unless_reused(fd);
}

static bool is_in_use(int fd)
{
	struct descriptor *d = descriptor_peek(fd);

	return LOAD(&d->kind, relaxed) != KIND_UNKNOWN || d->watched || d->waiters.first;
}

long call_close_range(struct thread *self)
{
	unsigned first = ARG(self, 0), last = ARG(self, 1), flags = ARG(self, 2);

	if (flags & CLOSE_RANGE_UNSHARE)
		return call_promoted(self, COUNT_PROMOTED_NAMESPACE);
	if (flags || first > last)
		return call_directly(self);
	for (int fd = descriptor_next(first); (unsigned)fd <= last && fd >= 0;
	     fd = descriptor_next(fd + 1))
		if (is_in_use(fd) && !descriptor_is_hidden(fd))
			readiness_vacate(self, fd);
	for (int fd = descriptor_next(first); (unsigned)fd <= last && fd >= 0;
	     fd = descriptor_next(fd + 1)) {
		if (!descriptor_is_hidden(fd))
			continue;
		if ((unsigned)fd > first)
			close_span(first, fd - 1);
		first = fd + 1;
	}
	if (first <= last)
		close_span(first, last);
	return 0;
}

long call_dup(struct thread *self)
{
	if (descriptor_is_hidden(INT_ARG(self, 0)))
		return -EBADF;
	descriptor_shared(INT_ARG(self, 0));
	return call_directly(self);
}

long call_dup2(struct thread *self)
{
	int from = INT_ARG(self, 0), to = INT_ARG(self, 1);

	if (descriptor_is_hidden(from))
		return -EBADF;
	if (from == to || sys(SYS_fcntl, from, F_GETFD) < 0)
		return call_directly(self);
	descriptor_shared(from);
	if (descriptor_is_hidden(to) && descriptor_peek(to)->hidden) {
		long moved = hidden_move(descriptor_peek(to)->hidden);

		if (moved)
			return -EBUSY;
	}
	readiness_vacate(self, to);
	long result = close_for_good(self);

	descriptor_forget(to);
	return result;
}

long call_pipe(struct thread *self)
{
	long result = call_directly(self);
	int ends[2];

	if (!result && !USER_READ(&ends, ARG(self, 0))) {
		descriptor_created(ends[0], KIND_PIPE);
		descriptor_created(ends[1], KIND_PIPE);
	}
	return result;
}

long call_eventfd(struct thread *self)
{
	long fd = call_directly(self);

	if (fd >= 0)
		descriptor_created((int)fd, KIND_EVENT);
	return fd;
}

static long set_flags(struct thread *self)
{
	int fd = INT_ARG(self, 0);
	struct descriptor *d = descriptor_peek(fd);
	enum file_kind kind = d ? LOAD(&d->kind, relaxed) : KIND_UNKNOWN;
	long result = call_directly(self);

	if (kind == KIND_FILE || kind == KIND_SYNCHRONOUS_FILE) /* O_DIRECT may have changed */
		descriptor_forget(fd);
	else
		descriptor_modes_changed(fd);
	return result;
}

static long lock_record(struct thread *self, int without_waiting)
{
	const long args[6] = { ARG(self, 0), without_waiting, ARG(self, 2) };
	long result = thread_syscall(self, SYS_fcntl, args);

	return result == -EAGAIN || result == -EACCES ? call_on_pool(self) : result;
}

long call_fcntl(struct thread *self)
{
	if (descriptor_is_hidden(INT_ARG(self, 0)))
		return -EBADF;
	switch (INT_ARG(self, 1)) {
	case F_DUPFD:
	case F_DUPFD_CLOEXEC:
		return call_dup(self);
	case F_SETFL:
		return set_flags(self);
	case F_SETLKW:
		return lock_record(self, F_SETLK);
	case F_OFD_SETLKW:
		return lock_record(self, F_OFD_SETLK);
	default:
		return call_directly(self);
	}
}

long call_flock(struct thread *self)
{
	const long args[6] = { ARG(self, 0), ARG(self, 1) | LOCK_NB };
	long result = thread_syscall(self, SYS_flock, args);

	return result == -EWOULDBLOCK && !(ARG(self, 1) & LOCK_NB) ? call_on_pool(self) : result;
}

long call_ioctl(struct thread *self)
{
	if (descriptor_is_hidden(INT_ARG(self, 0)))
		return -EBADF;
	switch ((unsigned)ARG(self, 1)) {
	case FIONBIO:
		return set_flags(self);
	case TCSBRK:
	case TCSETSW:
	case TCSETSF:
		return call_on_pool(self);
	default:
		return call_directly(self);
	}
}
