/* signalfd.c - lets a signalfd see the signals that wait in user space.
 * Before a read, poll, select or epoll_wait, a thread that has such signals stages them on its
 * carrier and makes the call without waiting. One that arrives during the wait interrupts it, and
 * the thread goes round again. */
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/uio.h>

#include "base/memory.h"
#include "io/poll_safety.h"
#include "io/poller.h"
#include "syscall/call/timeout.h"
#include "syscall/file/calls.h"
#include "syscall/file/io_call.h"
#include "syscall/signal/signal_staging.h"

enum { SELECT_SETS = 3 };

#define LONGEST_PAUSE (60 * SECOND)

long call_signalfd(struct thread *self)
{
	sigbits set;

	if (!USER_READ(&set, ARG(self, 1)))
		signalfd_note_mask(set);
	return INT_ARG(self, 0) == -1 ? call_creating(self) : call_directly(self);
}

static bool is_read(const struct thread *self)
{
	return self->call == SYS_read || self->call == SYS_readv;
}

static bool is_select(const struct thread *self)
{
	return self->call == SYS_select || self->call == SYS_pselect6;
}

static bool is_epoll_wait(const struct thread *self)
{
	return self->call == SYS_epoll_wait || self->call == SYS_epoll_pwait ||
	       self->call == SYS_epoll_pwait2;
}

/* Each of these returns what the call would if that is positive. */
static long try_select(struct thread *self)
{
	size_t bytes = ALIGN_UP((size_t)MAX(INT_ARG(self, 0), 1), 64) / 8;
	char *copies = memory_alloc(SELECT_SETS * bytes);
	long args[6] = { ARG(self, 0), [4] = (long)&(struct timeval){ 0, 0 } };
	long result = copies ? 0 : -ENOMEM;

	for (size_t set = 0; set < SELECT_SETS && !result; set++) {
		args[1 + set] = ARG(self, 1 + set) ? (long)(copies + set * bytes) : 0;
		if (args[1 + set])
			result = user_copy(copies + set * bytes, POINTER_ARG(self, 1 + set), bytes);
	}
	result = result ? result : sys_with(SYS_PLAIN_SELECT, args);
	for (size_t set = 0; set < SELECT_SETS && result > 0; set++)
		if (args[1 + set])
			user_copy(POINTER_ARG(self, 1 + set), copies + set * bytes, bytes);
	memory_free(copies, SELECT_SETS * bytes);
	return result;
}

static long ask_readiness(struct thread *self)
{
	if (is_select(self))
		return try_select(self);
	if (self->call == SYS_poll || self->call == SYS_ppoll)
		return sys_poll(ARG(self, 0), ARG(self, 1), 0);
	return sys_epoll_wait(ARG(self, 0), ARG(self, 1), ARG(self, 2), 0);
}

/* From here on a signal that a signalfd may want is news. */
static void begin_watch(struct thread *self)
{
	STORE(&self->signals.watch, WATCH_WAITING, seq_cst);
}

static sigbits wanted_signals(struct thread *self)
{
	return signals_held(self) & signal_mask(self) & LOAD(&signalfd_signals, relaxed);
}

/* True if there was news. */
static bool end_watch(struct thread *self)
{
	return EXCHANGE(&self->signals.watch, WATCH_NONE, seq_cst) == WATCH_NEWS;
}

static bool was_cut_needlessly(struct thread *self, long result)
{
	return !signal_is_claimed(self) && (result == -EINTR || result <= -ERESTARTSYS);
}

static long read_without_waiting(struct io_call *call)
{
	struct thread *self = call->waiter.thread;
	const struct iovec whole = { POINTER_ARG(self, 1), ARG(self, 2) };
	bool vectored = self->call == SYS_readv;
	long result = sys(SYS_preadv2, io_call_fd(call), vectored ? ARG(self, 1) : (long)&whole,
			  vectored ? ARG(self, 2) : 1, -1, 0, RWF_NOWAIT);

	return result == -EOPNOTSUPP ? ATTEMPT_IMPOSSIBLE : result;
}

/* Another reader may have been quicker, and nothing could interrupt a wait here. */
static long try_read(struct io_call *call)
{
	struct thread *self = call->waiter.thread;
	long result = read_without_waiting(call);

	if (result != ATTEMPT_IMPOSSIBLE)
		return result;
	if (!io_call_poll(call, POLLIN))
		return -EAGAIN;
	return sys(self->call, io_call_fd(call), ARG(self, 1), ARG(self, 2));
}

static long try_read_staged(struct io_call *call, sigbits set)
{
	struct thread *self = call->waiter.thread;
	struct staging staging;

	staging_begin_samples(&staging, set);
	bool is_ready = io_call_poll(call, POLLIN);

	staging_end(&staging, self);
	if (!is_ready)
		return -EAGAIN;
	staging_begin(&staging, self, set);
	long result = try_read(call);

	staging_end(&staging, self);
	return result;
}

static long attempt_read(struct io_call *call)
{
	sigbits set = wanted_signals(call->waiter.thread);
	long result = set ? try_read_staged(call, set) : -EAGAIN;

	if (result != -EAGAIN)
		return result;
	if (!signalfd_sees_kicks()) /* which the read would take for signals */
		return read_without_waiting(call);
	kicks_defer();
	result = try_read(call);
	kicks_resume();
	return result;
}

/* In place of a blocking read, which could take a kick. A poll follows the number and not the file,
 * so it is kept short. Returns -EAGAIN, unless the thread is interrupted. */
static long block_apart_from_kicks(struct io_call *call)
{
	struct thread *self = call->waiter.thread;
	struct pollfd file = { io_call_fd(call), POLLIN, 0 };
	struct timespec span = { 0, TRUSTED_WAIT };

	readiness_set_busy(&call->waiter, false);
	long result = pool_syscall(self, SYS_ppoll, (long[6]){ (long)&file, 1, (long)&span });

	readiness_set_busy(&call->waiter, true);
	if (thread_interrupted(self) || thread_cancelled(self))
		return -ERESTARTSYS;
	if (result < 0) /* if no worker could be had, the monitor may want the carrier back */
		thread_suspend(self, STEP_YIELD);
	return -EAGAIN;
}

/* Copies to or from the bytes that the read has stored, from `offset` on. */
static bool copy_result(struct thread *self, size_t offset, char *bytes, size_t size, bool stores)
{
	const struct iovec *next = POINTER_ARG(self, 1);
	struct iovec part = { POINTER_ARG(self, 1), ARG(self, 2) };

	for (size_t some; size; offset -= MIN(offset, part.iov_len), bytes += some, size -= some) {
		if (self->call == SYS_readv && USER_READ(&part, next++))
			return false;
		char *there = (char *)part.iov_base + offset;

		some = MIN(size, part.iov_len - MIN(offset, part.iov_len));
		if (stores ? user_copy(there, bytes, some) : user_copy(bytes, there, some))
			return false;
	}
	return true;
}

/* Only weft knows the overruns of a timer on a thread's clock. */
static void complete_overruns(struct thread *self, long length)
{
	struct signalfd_siginfo record;

	for (long at = 0; at < length; at += sizeof(record)) {
		if (!copy_result(self, at, (char *)&record, sizeof(record), false) ||
		    record.ssi_code != SI_TIMER)
			continue;
		siginfo_t full = { .si_code = SI_TIMER };

		full.si_timerid = (int)record.ssi_tid;
		full.si_overrun = (int)record.ssi_overrun;
		struct signal_info info = signal_info_from(&full);

		timer_note_delivery(&info, true);
		record.ssi_overrun = signal_info_expand(&info).si_overrun;
		copy_result(self, at, (char *)&record, sizeof(record), true);
	}
}

/* It stays listed with the descriptor through all its rounds, so that it outlives a close. */
static long read_signalfd(struct thread *self)
{
	/* Each thread has signals of its own. */
	struct io_call call = { .kind = KIND_EVENT, .direction = READING, .only_looks = true };
	/* For a table of the thread's own, which has no entries and which the poller cannot see. */
	struct descriptor unwatched = { .kind = KIND_EVENT, .poll_safety = SAFETY_UNSAFE };
	long result;

	if (!io_call_begin(&call, self, descriptor_at(INT_ARG(self, 0)) ?: &unwatched,
			   INT_ARG(self, 0)))
		return -ERESTARTNOINTR;
	for (bool again = true; again;) {
		begin_watch(self);
		result = io_call_retry(&call, attempt_read);
		bool polls = result == ATTEMPT_IMPOSSIBLE && signalfd_sees_kicks();

		if (polls)
			result = block_apart_from_kicks(&call);
		else if (result == ATTEMPT_IMPOSSIBLE)
			result = io_call_block(&call, self->call, self->context.args);
		again = (end_watch(self) && was_cut_needlessly(self, result)) ||
			(polls && result == -EAGAIN);
	}
	io_call_end(&call);
	if (timers_in_use())
		complete_overruns(self, result);
	return result;
}

static void unwatch_if_event(int fd)
{
	struct descriptor *d = descriptor_peek(fd);

	if (d && d->watched && descriptor_kind(d, fd) == KIND_EVENT)
		poller_unwatch(fd);
}

/* Staging puts a signalfd on the ready lists of its epoll sets. That would wake the poller, which
 * sees no such signal and takes it off again. */
static void unwatch_epoll_sets(struct thread *self)
{
	const struct pollfd *list = POINTER_ARG(self, 0);
	const uint64_t *readable = POINTER_ARG(self, 1);
	struct pollfd entry;
	uint64_t bits;

	if (is_epoll_wait(self)) {
		poller_unwatch(INT_ARG(self, 0));
	} else if (is_select(self)) {
		for (int fd = 0; fd < INT_ARG(self, 0) && !USER_READ(&bits, readable++); fd += 64)
			for (; bits; bits &= bits - 1)
				unwatch_if_event(fd + __builtin_ctzl(bits));
	} else {
		for (unsigned i = 0; i < (unsigned)ARG(self, 1) && !USER_READ(&entry, list + i);
		     i++)
			unwatch_if_event(entry.fd);
	}
}

static long try_staged(struct thread *self, sigbits set)
{
	struct staging staging;

	unwatch_epoll_sets(self);
	staging_begin_samples(&staging, set);
	long result = ask_readiness(self);

	staging_end(&staging, self);
	return result;
}

/* The argument that holds a timeout which the call does not count down itself, or -1. */
static int timeout_argument(const struct thread *self)
{
	if (self->call == SYS_poll)
		return 2;
	return is_select(self) || self->call == SYS_ppoll ? -1 : 3;
}

/* Runs the handler with its timeout replaced. */
static long wait_until(struct thread *self, long (*handler)(struct thread *), int64_t deadline)
{
	int argument = timeout_argument(self);
	struct timespec left = deadline_remaining(deadline);
	long given = ARG(self, argument);

	if (self->call == SYS_epoll_pwait2)
		ARG(self, argument) = deadline == NEVER ? 0 : (long)&left;
	else if (deadline != NEVER)
		ARG(self, argument) = (time_from_timespec(left) + MILLISECOND - 1) / MILLISECOND;
	long result = handler(self);

	ARG(self, argument) = given;
	return result;
}

static bool reads_signalfd(struct thread *self)
{
	int fd = INT_ARG(self, 0);

	return (self->call == SYS_readv || ARG(self, 2) >= (long)sizeof(struct signalfd_siginfo)) &&
	       descriptor_may_be_signalfd(descriptor_at(fd), fd);
}

bool signalfd_may_answer(struct thread *self)
{
	bool holds_back = LOAD(&signalfd_signals, relaxed) & signal_mask(self);

	if (is_read(self))
		return (holds_back || signalfd_sees_kicks()) && reads_signalfd(self);
	if (!holds_back)
		return false;
	return is_select(self) || self->call == SYS_poll || self->call == SYS_ppoll ||
	       is_epoll_wait(self);
}

long call_watching_signals(struct thread *self, long (*handler)(struct thread *))
{
	int argument = timeout_argument(self);
	int64_t deadline = NEVER, pause = MILLISECOND;
	long result = 0;

	if (is_read(self))
		return read_signalfd(self);
	if (self->call == SYS_epoll_pwait2)
		result = deadline_from_timespec(POINTER_ARG(self, argument), &deadline);
	else if (argument >= 0)
		deadline = deadline_from_milliseconds(INT_ARG(self, argument));
	for (bool again = !result; again;) {
		begin_watch(self);
		sigbits set = wanted_signals(self);
		/* Another thread that looks at the epoll set can spoil a try, so it is repeated. */
		int64_t until =
			set && argument >= 0 ? MIN(deadline, clock_now() + pause) : deadline;

		result = set ? try_staged(self, set) : 0;
		if (result <= 0)
			result = argument < 0 ? handler(self) : wait_until(self, handler, until);
		bool news = end_watch(self);

		pause = news ? MILLISECOND : MIN(2 * pause, LONGEST_PAUSE);
		again = (!result && until != deadline) ||
			(news && was_cut_needlessly(self, result));
	}
	return result;
}
