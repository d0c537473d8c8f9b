#include "syscall/file/files.h"

#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "syscall/file/calls.h"
#include "syscall/file/fanotify.h"
#include "syscall/file/io_call.h"
#include "syscall/file/remainder.h"
#include "syscall/proc/own_table.h"
#include "syscall/signal/signals.h"

/* A read that takes longer than these two allow has waited for the disk. */
#define DISK_TICKS clock_ticks_in(200 * MICROSECOND)
#define TICKS_PER_KIB clock_ticks_in(800)

enum { WARY_READS = 64 };

/* How many more reads are checked against the page cache first. */
static PER_ACTIVATION _Atomic int wary_reads;
static PER_ACTIVATION _Atomic bool counters_may_fill;

static bool is_reading(const struct thread *self)
{
	return self->call == SYS_read || self->call == SYS_readv || self->call == SYS_preadv2;
}

/* Only a call of its own gives the process a controlling terminal, and ends an era. The count is
 * odd once something has been learnt in this one. */
static PER_ACTIVATION _Atomic uint32_t terminal_era;

long terminal_may_be_acquired(long result)
{
	uint32_t era = LOAD(&terminal_era, seq_cst);

	if (unlikely(era & 1))
		CAS(&terminal_era, &era, era + 1);
	return result;
}

/* 0 if the fd is not the controlling terminal, or its master. */
static pid_t foreground_job(int fd)
{
	struct descriptor *d = LOAD(&fds_change_unseen, relaxed) ? NULL : descriptor_peek(fd);
	uint32_t era = LOAD(&terminal_era, seq_cst), generation = d ? d->generation : 0;
	pid_t job = 0;

	if (!(era & 1))
		era = FETCH(or, &terminal_era, 1, seq_cst) | 1;
	if (d && LOAD(&d->foreign_in, relaxed) == era)
		return 0;
	if (sys(SYS_ioctl, fd, TIOCGPGRP, &job) == -ENOTTY && d) {
		descriptor_lock(d);
		if (d->generation == generation && LOAD(&d->kind, relaxed) == KIND_TERMINAL)
			STORE(&d->foreign_in, era, relaxed);
		descriptor_unlock(d);
	}
	return job;
}

bool terminal_is_behind(struct thread *self, int signal)
{
	if (signal_mask(self) & SIGBIT(signal) || signal_disposition(signal) == DISPOSITION_IGNORE)
		return false;
	pid_t foreground = foreground_job(INT_ARG(self, 0));

	return foreground > 0 && foreground != sys_getpgrp();
}

/* The handler may block the signal again, and the kernel would then answer as if the thread had. */
static long call_accepting(struct thread *self, int signal, long number, const long args[6])
{
	sigbits mask = sys_sigmask(SIG_UNBLOCK, SIGBIT(signal));
	long result = thread_syscall_once(self, number, args);

	sys_sigmask(SIG_SETMASK, mask);
	if (result != CALL_CUT)
		return result;
	signals_route();
	return thread_interrupted(self) ? -ERESTARTSYS : -ERESTARTNOINTR;
}

long call_from_behind(struct thread *self, int signal)
{
	return call_accepting(self, signal, self->call, self->context.args);
}

static bool is_cached(int fd, off_t offset)
{
	char byte;
	struct iovec probe = { &byte, 1 };

	return sys(SYS_preadv2, fd, &probe, 1, offset, 0, RWF_NOWAIT) != -EAGAIN;
}

/* At an offset of -1 a probe would take the file's next byte. */
static bool reads_cache(struct thread *self, int fd)
{
	off_t offset = sys(SYS_lseek, fd, 0, SEEK_CUR);
	off_t length = self->call == SYS_read ? ARG(self, 2) : 1;

	return offset < 0 || length <= 0 ||
	       (is_cached(fd, offset) && is_cached(fd, time_add(offset, length - 1)));
}

/* A read at the file's own offset must be one call, so it cannot take what is cached and leave the
 * rest. Looking first costs three calls, and is done only after a read was slow. */
static long read_file(struct thread *self)
{
	if (unlikely(thread_waits_unaided(self)))
		return call_directly(self);
	if (unlikely(LOAD(&wary_reads, relaxed) > 0)) {
		if (!reads_cache(self, INT_ARG(self, 0))) {
			STORE(&wary_reads, WARY_READS, relaxed);
			return call_on_pool(self);
		}
		FETCH(sub, &wary_reads, 1, relaxed);
	}
	uint64_t began = clock_ticks();
	long result = call_directly(self);

	if (unlikely((int64_t)(clock_ticks() - began) >
		     (int64_t)(DISK_TICKS + MAX(result, 0) * TICKS_PER_KIB / KIB)))
		STORE(&wary_reads, WARY_READS, relaxed);
	return result;
}

/* A write to an eventfd waits only if the counter would overflow, which takes a huge value. */
static bool may_fill_counter(struct thread *self)
{
	struct iovec value = { POINTER_ARG(self, 1), ARG(self, 2) };
	uint64_t amount = 0;

	if (self->call == SYS_writev && USER_READ(&value, ARG(self, 1)))
		return false;
	if (value.iov_len >= sizeof(amount) && !USER_READ(&amount, value.iov_base) &&
	    amount > UINT32_MAX)
		STORE(&counters_may_fill, true, relaxed);
	return LOAD(&counters_may_fill, relaxed);
}

/* It names its slave's foreground job, but its own transfers are under no job control. */
static bool is_master(int fd)
{
	unsigned number;

	return !sys(SYS_ioctl, fd, TIOCGPTN, &number);
}

static bool is_writing_stream(const struct thread *self)
{
	return self->call == SYS_write || self->call == SYS_writev ||
	       (self->call == SYS_pwritev2 && ARG(self, 3) == -1);
}

static long use_terminal(struct thread *self)
{
	int signal = is_reading(self) ? SIGTTIN : SIGTTOU;

	if (!terminal_is_behind(self, signal) || is_master(INT_ARG(self, 0)))
		return call_unless_nonblocking(self);
	if (!is_writing_stream(self))
		return call_from_behind(self, signal);
	/* Job control comes first, and an empty write meets it too. The rest may wait for long. */
	long refusal = call_accepting(self, signal, SYS_write, (long[6]){ ARG(self, 0) });

	return refusal ? refusal : call_unless_nonblocking(self);
}

/* Mostly, the thread has a table of its own. */
static long use_without_entry(struct thread *self)
{
	struct descriptor *d = own_table_find(INT_ARG(self, 0));

	if (descriptor_place(d).kind >= PLACE_NAME)
		return thread_file_transfer(self, d);
	if (is_reading(self) && fanotify_examine(self, NULL, INT_ARG(self, 0)))
		return fanotify_read(self);
	if (!is_reading(self) && descriptor_is_terminal(INT_ARG(self, 0)))
		return use_terminal(self);
	long result = call_directly_in_full(self);

	/* Job control refuses a read if its signal is blocked, as on this kernel thread. */
	if (unlikely(result == -EIO) && descriptor_is_terminal(INT_ARG(self, 0)) &&
	    is_reading(self) && terminal_is_behind(self, SIGTTIN))
		return use_terminal(self);
	return result;
}

long file_read_write(struct thread *self, struct descriptor *d, enum file_kind kind)
{
	switch (kind) {
	case KIND_HIDDEN:
		return -EBADF;
	case KIND_FILE:
		return self->call == SYS_read || self->call == SYS_readv ? read_file(self) :
									   call_directly(self);
	case KIND_SYNCHRONOUS_FILE:
		return call_on_pool(self);
	case KIND_THREAD_FILE:
		return thread_file_transfer(self, d);
	case KIND_EVENT:
		if (is_reading(self) && is_fanotify(self, d, INT_ARG(self, 0)))
			return fanotify_read(self);
		return may_fill_counter(self) ? call_unless_nonblocking(self) : call_directly(self);
	case KIND_TERMINAL:
		return use_terminal(self);
	case KIND_OTHER:
		return call_unless_nonblocking(self);
	default:
		return d ? call_directly_in_full(self) : use_without_entry(self);
	}
}

/* Takes what the page cache has. If that is not all, the pool makes the whole call, which no signal
 * ends in the kernel either. */
static long read_cached(struct thread *self, struct descriptor *d)
{
	struct iovec buffer = { POINTER_ARG(self, 1), ARG(self, 2) };
	long args[6] = { ARG(self, 0), (long)&buffer, 1, ARG(self, 3), 0, RWF_NOWAIT };
	struct pool_call whole = { .number = self->call,
				   .args = self->context.args,
				   .to_end = true };
	long got = thread_syscall(self, SYS_preadv2, args);

	if (got == -EOPNOTSUPP) {
		STORE(&d->refuses_nowait, true, relaxed);
		return call_directly(self);
	}
	if (got > 0 && got < ARG(self, 2)) {
		buffer = (struct iovec){ (char *)buffer.iov_base + got, 1 };
		args[3] += got;
		if (!thread_syscall_to_end(SYS_preadv2, args)) /* the end of the file */
			return got;
	} else if (got != -EAGAIN) {
		return got;
	}
	got = pool_make_call(self, &whole);
	return got == POOL_DECLINED ? thread_syscall_to_end(whole.number, whole.args) : got;
}

long call_positioned(struct thread *self)
{
	struct descriptor *d = descriptor_at(INT_ARG(self, 0));
	enum file_kind kind = descriptor_kind(d, INT_ARG(self, 0));

	if (kind == KIND_FILE && self->call == SYS_pread64 && ARG(self, 3) >= 0 &&
	    ARG(self, 2) > 0 && ARG(self, 2) <= INT32_MAX && !LOAD(&d->refuses_nowait, relaxed) &&
	    !thread_waits_unaided(self))
		return read_cached(self, d);
	/* With an offset of -1, preadv2 and pwritev2 work on anything. */
	if (kind_is_socket(kind) || kind == KIND_PIPE ||
	    (kind == KIND_EVENT && !is_fanotify(self, d, INT_ARG(self, 0))))
		kind = KIND_OTHER;
	return file_read_write(self, d, kind);
}
