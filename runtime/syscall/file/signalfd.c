/* signalfd.c - lets a signalfd see the signals that wait in user space.
 * Before a read, poll, select or epoll_wait, a thread that has such signals stages them on its
 * carrier and makes the call without waiting. One that arrives during the wait interrupts it, and
 * the thread goes round again. */
#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/uio.h>

#include "base/memory.h"
#include "io/poller.h"
#include "syscall/call/timeout.h"
#include "syscall/file/calls.h"
#include "syscall/file/poll.h"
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
	if (is_read(self))
		return sys_poll((&(struct pollfd){ INT_ARG(self, 0), POLLIN, 0 }), 1, 0);
	if (is_select(self))
		return try_select(self);
	if (self->call == SYS_poll || self->call == SYS_ppoll)
		return sys_poll(ARG(self, 0), ARG(self, 1), 0);
	return sys_epoll_wait(ARG(self, 0), ARG(self, 1), ARG(self, 2), 0);
}

/* Another reader may have been quicker, and nothing could interrupt a wait here. */
static long try_read(struct thread *self)
{
	const struct iovec whole = { POINTER_ARG(self, 1), ARG(self, 2) };
	bool vectored = self->call == SYS_readv;
	long result = sys(SYS_preadv2, ARG(self, 0), vectored ? ARG(self, 1) : (long)&whole,
			  vectored ? ARG(self, 2) : 1, -1, 0, RWF_NOWAIT);

	if (result != -EOPNOTSUPP)
		return result;
	return ask_readiness(self) > 0 ? sys_with(self->call, self->context.args) : -EAGAIN;
}

static long ask_to_read(struct polling *p)
{
	long result = try_read(p->thread);

	return result == -EAGAIN ? 0 : result ? result : -ENODATA;
}

/* An ordinary read of a signalfd that has the kick signal in its mask could take a kick.
 * poll_until_ready() keeps them away. */
static long read_apart_from_kicks(struct thread *self)
{
	struct polling p = { .thread = self, .ask = ask_to_read, .deadline = NEVER };
	long flags = sys(SYS_fcntl, ARG(self, 0), F_GETFL);

	if (flags < 0 || flags & O_NONBLOCK)
		p.deadline = 0;
	polling_reserve(&p, 1);
	polling_add(&p, INT_ARG(self, 0), POLLIN);
	long result = poll_until_ready(&p);

	if (result == -ENODATA)
		return 0;
	return result == -EINTR ? -ERESTARTSYS : result ? result : -EAGAIN;
}

static bool may_read_kick(const struct thread *self)
{
	return signalfd_sees_kicks() && is_read(self) &&
	       (self->call == SYS_readv || (size_t)ARG(self, 2) >= sizeof(struct signalfd_siginfo));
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
	} else if (!is_read(self)) {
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
	if (!is_read(self) || result <= 0)
		return result;
	staging_begin(&staging, self, set);
	result = try_read(self);
	staging_end(&staging, self);
	return result;
}

/* The argument that holds a timeout which the call does not count down itself, or -1. */
static int timeout_argument(const struct thread *self)
{
	if (self->call == SYS_poll)
		return 2;
	return is_read(self) || is_select(self) || self->call == SYS_ppoll ? -1 : 3;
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

bool signalfd_may_answer(struct thread *self)
{
	int fd = INT_ARG(self, 0);

	if (!(LOAD(&signalfd_signals, relaxed) & signal_mask(self)) && !may_read_kick(self))
		return false;
	if (is_read(self))
		return descriptor_kind(descriptor_at(fd), fd) == KIND_EVENT;
	return is_select(self) || self->call == SYS_poll || self->call == SYS_ppoll ||
	       is_epoll_wait(self);
}

long call_watching_signals(struct thread *self, long (*handler)(struct thread *))
{
	int argument = timeout_argument(self);
	int64_t deadline = NEVER, pause = MILLISECOND;
	long result = 0;

	if (may_read_kick(self))
		handler = read_apart_from_kicks;
	if (self->call == SYS_epoll_pwait2)
		result = deadline_from_timespec(POINTER_ARG(self, argument), &deadline);
	else if (argument >= 0)
		deadline = deadline_from_milliseconds(INT_ARG(self, argument));
	for (bool again = !result; again;) {
		STORE(&self->signals.watch, WATCH_WAITING, seq_cst);
		sigbits set =
			signals_held(self) & signal_mask(self) & LOAD(&signalfd_signals, relaxed);
		/* Another thread that looks at the epoll set can spoil a try, so it is repeated. */
		int64_t until =
			set && argument >= 0 ? MIN(deadline, clock_now() + pause) : deadline;

		result = set ? try_staged(self, set) : 0;
		if (result <= 0)
			result = argument < 0 ? handler(self) : wait_until(self, handler, until);
		bool news = EXCHANGE(&self->signals.watch, WATCH_NONE, seq_cst) == WATCH_NEWS;

		pause = news ? MILLISECOND : MIN(2 * pause, LONGEST_PAUSE);
		again = (!result && until != deadline) ||
			(news && !signal_is_claimed(self) &&
			 (result == -EINTR || result <= -ERESTARTSYS));
	}
	return result;
}
