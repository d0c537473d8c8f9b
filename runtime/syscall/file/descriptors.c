/* descriptors.c - calls that make, copy, change and close descriptors. */
#include <asm/termbits.h>
#include <fcntl.h>
#include <linux/android/binder.h>
#include <linux/close_range.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "io/closing.h"
#include "io/fd/hidden.h"
#include "io/fd/shared_table.h"
#include "io/headroom.h"
#include "sched/kernel/promote.h"
#include "syscall/file/calls.h"
#include "syscall/file/fd_alloc.h"
#include "syscall/file/files.h"
#include "syscall/proc/own_table.h"
#include "syscall/signal/signals.h"

/* Another thread may have looked at the fd while it was being closed. */
static void finish_close(int fd)
{
	struct descriptor *d = descriptor_peek(fd);

	if (d && !LOAD(&d->private_in, relaxed) && descriptor_is_in_use(d))
		descriptor_forget(fd);
	closing_finish(fd);
}

static bool close_would_wait(int fd)
{
	int unsent = 0;

	return unlikely(LOAD(&sockets_may_linger, relaxed)) && socket_lingers(fd) &&
	       !sys(SYS_ioctl, fd, TIOCOUTQ, &unsent) && unsent;
}

/* Never repeated, and never given up: the fd is gone whatever the result. */
static long close_for_good(struct thread *self)
{
	int fd = INT_ARG(self, self->call != SYS_close);
	long result = -ERESTARTNOINTR;

	if (close_would_wait(fd)) {
		closing_finish(fd);
		result = call_on_pool(self);
	}
	if (result == -ERESTARTNOINTR) /* it has not begun */
		result = thread_syscall_to_end(self->call, self->context.args);
	return result;
}

long call_close(struct thread *self)
{
	int fd = INT_ARG(self, 0);

	if (descriptor_is_hidden(fd))
		return -EBADF;
	bool made_orphan = closing_prepare(self, fd);
	long result = close_for_good(self);

	finish_close(fd);
	if (unlikely(made_orphan))
		headroom_note_use(self, 0);
	headroom_note_closed(self, !result);
	return result;
}

static void close_unhidden(unsigned first, unsigned last)
{
	for (int fd = descriptor_next(first); (unsigned)fd <= last && fd >= 0;
	     fd = descriptor_next(fd + 1)) {
		if (!descriptor_is_hidden(fd))
			continue;
		if ((unsigned)fd > first)
			sys(SYS_close_range, first, fd - 1, 0);
		first = fd + 1;
	}
	if (first <= last)
		sys(SYS_close_range, first, last, 0);
}

static long leave_shared_table(struct thread *self)
{
	long result = thread_promote(self, COUNT_PROMOTED_NAMESPACE);

	if (result)
		return result;
	struct lineage *table = own_table_copy();

	return table ? headroom_unshare(self, table) : -ENOMEM;
}

/* If so, unsharing it does nothing in the kernel, and the process keeps its record locks. */
static bool has_table_to_itself(void)
{
	return threads_alive() == 1 && !shared_table_has_process() &&
	       !kthread_self()->own_descriptors;
}

long call_unshare(struct thread *self)
{
	long flags = ARG(self, 0);

	if (flags & CLONE_FILES && !has_table_to_itself())
		return leave_shared_table(self);
	if (flags == CLONE_FILES)
		return 0;
	ARG(self, 0) = flags & ~CLONE_FILES;
	long result = call_promoted(self, COUNT_PROMOTED_NAMESPACE);

	ARG(self, 0) = flags;
	return result;
}

long call_close_range(struct thread *self)
{
	unsigned first = ARG(self, 0), last = ARG(self, 1), flags = ARG(self, 2);

	if (flags & CLOSE_RANGE_UNSHARE && !has_table_to_itself())
		return leave_shared_table(self);
	flags &= ~CLOSE_RANGE_UNSHARE;
	if (flags || first > last)
		return sys(SYS_close_range, first, last, flags);
	for (int fd = descriptor_next(first); (unsigned)fd <= last && fd >= 0;
	     fd = descriptor_next(fd + 1))
		if (descriptor_is_in_use(descriptor_peek(fd)))
			closing_prepare(self, fd);
	close_unhidden(first, last);
	for (int fd = descriptor_next(first); (unsigned)fd <= last && fd >= 0;
	     fd = descriptor_next(fd + 1))
		finish_close(fd);
	headroom_note_closed(self, last - first);
	return 0;
}

long call_dup(struct thread *self)
{
	descriptor_shared(INT_ARG(self, 0));
	long fd = create_from(self, self->call == SYS_fcntl ? INT_ARG(self, 2) : 0);

	if (fd >= 0)
		proc_copy_place(INT_ARG(self, 0), (int)fd);
	return fd;
}

long call_dup2(struct thread *self)
{
	int from = INT_ARG(self, 0), to = INT_ARG(self, 1);

	if (from == to || sys(SYS_fcntl, from, F_GETFD) < 0 ||
	    (self->call == SYS_dup3 && INT_ARG(self, 2) & ~O_CLOEXEC))
		return call_directly(self);
	descriptor_shared(from);
	if (descriptor_is_hidden(to) && to >= descriptor_limit())
		return -EBADF;
	headroom_vacate(self, to);
	closing_prepare(self, to);
	long result = headroom_replace(self, close_for_good);

	descriptor_forget(to);
	closing_finish(to);
	if (result >= 0) {
		headroom_note_use(self, to);
		proc_copy_place(from, to);
	}
	return result;
}

long call_pipe(struct thread *self)
{
	return create_pair(self, POINTER_ARG(self, 0), KIND_PIPE);
}

static long set_flags(struct thread *self)
{
	int fd = INT_ARG(self, 0);
	struct descriptor *d = descriptor_peek(fd);
	enum file_kind kind = d ? LOAD(&d->kind, relaxed) : KIND_UNKNOWN;
	long result = sys_with(self->call, self->context.args);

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
	switch (INT_ARG(self, 1)) {
	case F_DUPFD:
	case F_DUPFD_CLOEXEC:
		return call_dup(self);
	case F_SETFL:
		return set_flags(self);
	case F_SETLK:
		closing_precede_lock(self, INT_ARG(self, 0));
		return call_directly(self);
	case F_SETLKW:
		closing_precede_lock(self, INT_ARG(self, 0));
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

/* By its number, a request says whether it takes a structure. Those of terminals have no
 * descriptor in theirs, and the private ones of protocols do not say. */
static bool may_store_descriptor(unsigned request)
{
	enum { PRIVATE_REQUESTS = 16 };

	return (_IOC_DIR(request) != _IOC_NONE && _IOC_TYPE(request) != _IOC_TYPE(TCGETS)) ||
	       request - SIOCPROTOPRIVATE < PRIVATE_REQUESTS;
}

/* As many as its structure can hold, but for the few requests of Linux's that follow a pointer to
 * an array. 0 if the usual headroom is enough. */
static int most_stored(int fd, unsigned request)
{
	enum { FEW = 8, MOST_FENCES = 32 + 32 /* for CRTCs and for writeback connectors */ };
	/* These drivers take a structure of any size. */
	const unsigned name = request & ~(_IOC_SIZEMASK << _IOC_SIZESHIFT);
	const int in_structure =
		_IOC_DIR(request) & _IOC_READ ? (int)(_IOC_SIZE(request) / sizeof(int)) : 0;

	if (request == BINDER_WRITE_READ ||
	    name == _IOC(_IOC_READ | _IOC_WRITE, 'K', 0x22, 0)) /* amdkfd's CRIU_OP */
		return ALL_FDS;
	if (name == _IOC(_IOC_READ | _IOC_WRITE, 'd', 0xbc, 0)) /* DRM's MODE_ATOMIC */
		return MOST_FENCES;
	if (in_structure <= FEW)
		return 0;
	enum file_kind kind = descriptor_kind(descriptor_at(fd), fd);

	/* File systems have large structures, and store no descriptors in them. */
	return kind == KIND_FILE || kind == KIND_SYNCHRONOUS_FILE || kind == KIND_INSTANT ?
		       0 :
		       in_structure;
}

static long control_storing(struct thread *self)
{
	int most = most_stored(INT_ARG(self, 0), ARG(self, 1));

	if (most)
		headroom_claim(self, most, -1);
	long result = call_storing(self);

	if (most)
		headroom_release(most);
	return result;
}

long call_ioctl(struct thread *self)
{
	switch ((unsigned)ARG(self, 1)) {
	case FIONBIO:
		return set_flags(self);
	case FIOSETOWN:
	case SIOCSPGRP:
		STORE(&files_may_signal, true, relaxed);
		return call_directly(self);
	case UFFDIO_API:
	case UFFDIO_REGISTER:
		STORE(&process_serves_pages, true, seq_cst);
		return call_directly(self);
	case TIOCSCTTY:
		return terminal_may_be_acquired(call_directly(self));
	case TCSBRK:
	case TCSETSW:
	case TCSETSF:
	case TCSETSW2:
	case TCSETSF2:
	case TCSETAW:
	case TCSETAF:
	case TCSBRKP:
	case TIOCSBRK:
		return terminal_is_behind(self, SIGTTOU) ? call_from_behind(self, SIGTTOU) :
							   call_on_pool(self);
	case TCSETS:
	case TCSETS2:
	case TCSETA:
	case TIOCSETD:
	case TIOCCBRK:
	case TCFLSH:
	case TCXONC:
	case TIOCSPGRP:
		return terminal_is_behind(self, SIGTTOU) ? call_from_behind(self, SIGTTOU) :
							   call_directly(self);
	default:
		return may_store_descriptor(ARG(self, 1)) ? control_storing(self) :
							    call_maybe_creating(self);
	}
}
