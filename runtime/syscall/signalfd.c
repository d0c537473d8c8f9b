/* signalfd.c - lets a signalfd see the signals that wait in user space.
 * Before a read, poll, select or epoll_wait, a thread that has such signals lends them to its
 * carrier, makes the call without waiting, and takes back those that are left. One that arrives
 * during the wait interrupts it, and the thread goes round again. */
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/uio.h>

#include "base/memory.h"
#include "base/text.h"
#include "io/poller.h"
#include "syscall/calls.h"
#include "syscall/descriptor_calls.h"
#include "syscall/signals.h"
#include "syscall/timeout.h"

enum { WATCH_NONE, WATCH_WAITING, WATCH_NEWS };
enum { MOST_LENT = 32, SELECT_SETS = 3, END_MARK = 0x77656674 };

#define LONGEST_PAUSE (60 * SECOND)

PER_ACTIVATION _Atomic sigbits signalfd_signals;

struct loan {
	size_t count;
	sigbits set;
	struct lent {
		struct signal_info info;
		bool for_process;
	} signals[MOST_LENT];
};

/* A signalfd would take the runtime's own pokes. In the kernel, a signal that glibc lets no program
 * ask for stands in for that one. */
enum { STAND_IN = SIGNAL_SET_IDS };

static int lent_as(int signal)
{
	return signal == POKE_SIGNAL ? STAND_IN : signal;
}

static sigbits kernel_set(sigbits set)
{
	sigbits others = set & ~(UNBLOCKABLE_SIGNALS | SIGBIT(POKE_SIGNAL) | SIGBIT(STAND_IN));

	return set & SIGBIT(POKE_SIGNAL) ? others | SIGBIT(STAND_IN) : others;
}

/* Returns the mask to give the kernel. */
static sigbits note_mask(sigbits set)
{
	FETCH(or, &signalfd_signals, set & ~(UNBLOCKABLE_SIGNALS | SIGBIT(STAND_IN)), seq_cst);
	return kernel_set(set);
}

static void import_mask(const char *line, void *fd)
{
	const char *digits = text_after(line, "sigmask:\t");
	uint64_t asked;

	if (!digits || !text_number(&digits, 16, &asked))
		return;
	/* It may be inherited from a process under weft. */
	sigbits set = note_mask(asked & SIGBIT(STAND_IN) ? asked | SIGBIT(POKE_SIGNAL) : asked);

	if (set != asked)
		sys(SYS_signalfd, *(int *)fd, &set, sizeof(set));
}

void signalfd_import(int fd)
{
	char text[48], target[48] = "";

	text_format(text, sizeof(text), "/proc/self/fd/%d", fd);
	sys(SYS_readlink, text, target, sizeof(target) - 1);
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

static long send_to_carrier(const struct signal_info *info)
{
	siginfo_t full = signal_info_expand(info);

	full.si_signo = lent_as(info->signal);
	return sys(SYS_rt_tgsigqueueinfo, process_id, LOAD(&kthread_self()->tid, relaxed),
		   full.si_signo, &full);
}

static void give_back(struct thread *self, const struct lent *lent)
{
	if (lent->for_process)
		signal_keep_for_process(&lent->info);
	else
		signal_put_back(self, &lent->info);
}

/* One of each signal comes first, so that a long queue hides no other signal. */
static void gather(struct thread *self, struct loan *loan, sigbits set)
{
	const sigbits real_time = ~(SIGBIT(FIRST_REAL_TIME_SIGNAL) - 1);

	while (loan->count < MOST_LENT) {
		struct lent *lent = &loan->signals[loan->count];
		sigbits held = signals_held(self) & set;

		held &= held & ~loan->set ? ~loan->set : real_time;
		lent->for_process = held && !signal_take_own(self, held, &lent->info);
		if (!held ||
		    (lent->for_process && !signal_take_from_slot(lowest_signal(held), &lent->info)))
			return;
		loan->set |= SIGBIT(lent->info.signal);
		loan->count++;
	}
}

/* Empties the carrier's queue for a signal, and returns how many were in it. A mark goes in behind
 * them, since the process's own would come next. The kernel drops the mark for a standard signal
 * that is still pending. */
static size_t count_left(int signal)
{
	const struct signal_info mark = { .signal = signal, .error = END_MARK, .code = SI_USER };
	const struct timespec now = { 0, 0 };
	const sigbits set = SIGBIT(signal);
	siginfo_t full = { 0 };
	size_t left = 0;

	send_to_carrier(&mark);
	while (sys(SYS_rt_sigtimedwait, &set, &full, &now, sizeof(set)) > 0 &&
	       full.si_errno != END_MARK) {
		left++;
		if (signal < FIRST_REAL_TIME_SIGNAL)
			break;
	}
	return left;
}

/* Returns the signals of which the call took at least one. */
static sigbits take_back(struct thread *self, const struct loan *loan)
{
	sigbits taken = 0;

	for (sigbits set = loan->set; set; set &= set - 1) {
		size_t left = count_left(lent_as(lowest_signal(set)));

		for (size_t i = loan->count; i--;) {
			if (loan->signals[i].info.signal != lowest_signal(set))
				continue;
			if (left) {
				give_back(self, &loan->signals[i]);
				left--;
			} else {
				taken |= SIGBIT(lowest_signal(set));
			}
		}
	}
	return taken;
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

			if (!USER_READ(&signal, record) && signal == STAND_IN)
				USER_WRITE(record, &poke);
		}
	}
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
	result = result ? result : sys_with(SYS_select, args);
	for (size_t set = 0; set < SELECT_SETS && result > 0; set++)
		if (args[1 + set])
			user_copy(POINTER_ARG(self, 1 + set), copies + set * bytes, bytes);
	memory_free(copies, SELECT_SETS * bytes);
	return result;
}

static long try_call(struct thread *self)
{
	struct pollfd file = { INT_ARG(self, 0), POLLIN, 0 };

	if (is_read(self))
		return sys(SYS_poll, &file, 1, 0) > 0 ? sys_with(self->call, self->context.args) :
							0;
	if (is_select(self))
		return try_select(self);
	if (self->call == SYS_poll || self->call == SYS_ppoll)
		return sys(SYS_poll, ARG(self, 0), ARG(self, 1), 0);
	return sys(SYS_epoll_wait, ARG(self, 0), ARG(self, 1), ARG(self, 2), 0);
}

static long try_with_loan(struct thread *self, sigbits set)
{
	struct loan loan = { 0 };

	/* A loan puts the signalfd on an epoll set's ready list. That would wake the poller, which
	 * sees no such signal and takes it off again. */
	if (is_epoll_wait(self))
		poller_unwatch(INT_ARG(self, 0));
	gather(self, &loan, set);
	sigbits mask = sys_sigmask(SIG_BLOCK, kernel_set(loan.set) | SIGBIT(POKE_SIGNAL));

	signal_relay_mark_loan();
	for (size_t i = 0; i < loan.count; i++)
		if (send_to_carrier(&loan.signals[i].info))
			give_back(self, &loan.signals[i]);
	long result = try_call(self);

	if (take_back(self, &loan) & SIGBIT(POKE_SIGNAL) && is_read(self) && result > 0)
		rename_stand_in(self, result);
	signal_relay_mark_loan();
	sys_sigmask(SIG_SETMASK, mask);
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
