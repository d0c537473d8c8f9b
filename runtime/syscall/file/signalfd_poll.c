/* signalfd_poll.c - poll, select and epoll_wait, for a thread that a signalfd may be ready for. */
#include <poll.h>
#include <sys/signalfd.h>

#include "base/memory.h"
#include "io/poller.h"
#include "syscall/call/timeout.h"
#include "syscall/file/calls.h"
#include "syscall/file/signalfd.h"
#include "syscall/signal/signal_staging.h"

enum { SELECT_SETS = 3 };

#define LONGEST_PAUSE (60 * SECOND)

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

/* Returns how many it has cleared. */
static long sift_readable(struct staged_question question, uint64_t *readable, int fds)
{
	long cleared = 0;

	for (int fd = 0; readable && fd < fds; fd++) {
		if (readable[fd / 64] >> fd % 64 & 1 && signalfd_misled_poll(question, fd)) {
			readable[fd / 64] ^= 1UL << fd % 64;
			cleared++;
		}
	}
	return cleared;
}

/* Each of these returns what the call would if that is positive. */
static long try_select(struct thread *self, struct staged_question question)
{
	size_t bytes = ALIGN_UP((size_t)MAX(INT_ARG(self, 0), 1), 64) / 8;
	char *copies = memory_alloc(SELECT_SETS * bytes);
	long args[6] = { ARG(self, 0), [4] = (long)&(struct timeval){ 0, 0 } };
	long result = copies ? 0 : -ENOMEM;
	struct staging staging;

	for (size_t set = 0; set < SELECT_SETS && !result; set++) {
		args[1 + set] = ARG(self, 1 + set) ? (long)(copies + set * bytes) : 0;
		if (args[1 + set])
			result = user_copy(copies + set * bytes, POINTER_ARG(self, 1 + set), bytes);
	}
	staging_begin_samples(&staging, question.held);
	result = result ? result : sys_with(SYS_PLAIN_SELECT, args);
	staging_end(&staging, self);
	if (result > 0)
		result -= sift_readable(question, (uint64_t *)args[1], INT_ARG(self, 0));
	for (size_t set = 0; set < SELECT_SETS && result > 0; set++)
		if (args[1 + set])
			user_copy(POINTER_ARG(self, 1 + set), copies + set * bytes, bytes);
	memory_free(copies, SELECT_SETS * bytes);
	return result;
}

static long try_poll(struct thread *self, struct staged_question question)
{
	struct pollfd *list = POINTER_ARG(self, 0), entry;
	struct staging staging;
	const short none = 0;

	staging_begin_samples(&staging, question.held);
	long result = sys_poll(list, ARG(self, 1), 0);

	staging_end(&staging, self);
	for (unsigned i = 0;
	     result > 0 && i < (unsigned)ARG(self, 1) && !USER_READ(&entry, list + i); i++)
		if (entry.revents & (POLLIN | POLLRDNORM) &&
		    signalfd_misled_poll(question, entry.fd))
			result -= !USER_WRITE(&list[i].revents, &none);
	return result;
}

/* Repeats may have filled the array. What they kept out of it comes first at the next try. */
static long try_epoll(struct thread *self, struct staged_question question)
{
	enum { MOST_TRIES = 4 };
	long kept = 0, result = INT_ARG(self, 2);
	struct staging staging;

	for (int tries = 0; tries < MOST_TRIES && !kept && result == INT_ARG(self, 2); tries++) {
		staging_begin_samples(&staging, question.held);
		result = sys_epoll_wait(ARG(self, 0), ARG(self, 1), ARG(self, 2), 0);
		staging_end(&staging, self);
		if (result <= 0)
			return result;
		kept = signalfd_sift_events(question, INT_ARG(self, 0), POINTER_ARG(self, 1),
					    result);
	}
	return kept;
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

static long try_staged(struct thread *self, struct staged_question question)
{
	unwatch_epoll_sets(self);
	if (is_select(self))
		return try_select(self, question);
	return is_epoll_wait(self) ? try_epoll(self, question) : try_poll(self, question);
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
		return signalfd_read(self);
	if (self->call == SYS_epoll_pwait2)
		result = deadline_from_timespec(POINTER_ARG(self, argument), &deadline);
	else if (argument >= 0)
		deadline = deadline_from_milliseconds(INT_ARG(self, argument));
	for (bool again = !result; again;) {
		signalfd_begin_watch(self);
		uint32_t edges = LOAD(&signalfd_edges, seq_cst);
		sigbits set = signalfd_candidates(self);
		/* Another thread that looks at the epoll set can spoil a try, so it is repeated. */
		int64_t until =
			set && argument >= 0 ? MIN(deadline, clock_now() + pause) : deadline;

		result = set ? try_staged(self, (struct staged_question){ set, edges }) : 0;
		if (result <= 0)
			result = argument < 0 ? handler(self) : wait_until(self, handler, until);
		bool news = signalfd_end_watch(self);

		pause = news ? MILLISECOND : MIN(2 * pause, LONGEST_PAUSE);
		again = (!result && until != deadline) ||
			(news && was_cut_needlessly(self, result));
	}
	return result;
}
