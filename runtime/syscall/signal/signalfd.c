/* signalfd.c - lets a signalfd see the signals that wait in user space.
 * Before a read, poll, select or epoll_wait, a thread that has such signals lends them to its
 * carrier and makes the call without waiting. One that arrives during the wait interrupts it, and
 * the thread goes round again. */
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/uio.h>

#include "base/memory.h"
#include "base/text.h"
#include "io/poller.h"
#include "syscall/file/calls.h"
#include "syscall/signal/calls.h"
#include "syscall/signal/signal_loan.h"
#include "syscall/timeout.h"

enum { WATCH_NONE, WATCH_WAITING, WATCH_NEWS };
enum { SELECT_SETS = 3 };

#define LONGEST_PAUSE (60 * SECOND)

PER_ACTIVATION _Atomic sigbits signalfd_signals;

/* Returns the mask to give the kernel. */
static sigbits note_mask(sigbits set)
{
	FETCH(or, &signalfd_signals, set & ~(UNBLOCKABLE_SIGNALS | SIGBIT(LOAN_STAND_IN)), seq_cst);
	return loan_kernel_set(set);
}

static void import_mask(const char *line, void *fd)
{
	const char *digits = text_after(line, "sigmask:\t");
	uint64_t asked;

	if (!digits || !text_number(&digits, 16, &asked))
		return;
	/* It may be inherited from a process under weft. */
	sigbits set =
		note_mask(asked & SIGBIT(LOAN_STAND_IN) ? asked | SIGBIT(POKE_SIGNAL) : asked);

	if (set != asked)
		sys_signalfd(*(int *)fd, &set);
}

void signalfd_import(int fd)
{
	char text[48], target[48] = "";

	text_format(text, sizeof(text), "/proc/self/fd/%d", fd);
	sys_readlink(text, target, sizeof(target) - 1);
	if (!text_after(target, "anon_inode:[signalfd]"))
		return;
	text_format(text, sizeof(text), "/proc/self/fdinfo/%d", fd);
	text_read_lines(text, import_mask, &fd);
}

long call_signalfd(struct thread *self)
{
	long given = ARG(self, 1);
	sigbits set;

	if (USER_READ(&set, given))
		return call_directly(self);
	set = note_mask(set);
	ARG(self, 1) = (long)&set;
	long result = INT_ARG(self, 0) == -1 ? call_creating(self) : call_directly(self);

	ARG(self, 1) = given;
	return result;
}

void signalfd_announce(struct thread *t, sigbits bit)
{
	uint8_t waiting = WATCH_WAITING;

	/* A watcher sets its state and then looks at its signals; a sender does the reverse. */
	if (bit & LOAD(&signalfd_signals, relaxed) && CAS(&t->signals.watch, &waiting, WATCH_NEWS))
		thread_alert(t, ATTENTION_SIGNAL);
}

bool signalfd_has_news(struct thread *self)
{
	if (LOAD(&self->signals.watch, seq_cst) != WATCH_NEWS)
		return false;
	thread_flag(self, ATTENTION_SIGNAL); /* an interruption lasts, as a claimed signal does */
	return true;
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

/* A record starts with the low byte of its signal's number. */
static void rename_stand_in(struct thread *self, size_t bytes)
{
	const struct iovec *vector = POINTER_ARG(self, 1);
	struct iovec piece = { POINTER_ARG(self, 1), bytes };
	const uint8_t poke = POKE_SIGNAL;
	uint8_t signal;

	for (size_t start = 0, at = 0; at < bytes; start += piece.iov_len) {
		if (self->call == SYS_readv && USER_READ(&piece, vector++))
			return;
		for (; at < MIN(bytes, start + piece.iov_len);
		     at += sizeof(struct signalfd_siginfo)) {
			uint8_t *record = (uint8_t *)piece.iov_base + (at - start);

			if (!USER_READ(&signal, record) && signal == LOAN_STAND_IN)
				USER_WRITE(record, &poke);
		}
	}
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

	if (result == -EOPNOTSUPP && ask_readiness(self) > 0)
		result = sys_with(self->call, self->context.args);
	return result;
}

static long try_with_loan(struct thread *self, sigbits set)
{
	struct loan loan;

	/* A loan puts the signalfd on an epoll set's ready list. That would wake the poller, which
	 * sees no such signal and takes it off again. */
	if (is_epoll_wait(self))
		poller_unwatch(INT_ARG(self, 0));
	loan_samples(&loan, set);
	long result = ask_readiness(self);

	loan_end(&loan, self);
	if (!is_read(self) || result <= 0)
		return result;
	loan_signals(&loan, self, set);
	result = try_read(self);
	if (loan_end(&loan, self) & SIGBIT(POKE_SIGNAL) && result > 0)
		rename_stand_in(self, result);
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

	if (!(LOAD(&signalfd_signals, relaxed) & signal_mask(self)))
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

		result = set ? try_with_loan(self, set) : 0;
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
