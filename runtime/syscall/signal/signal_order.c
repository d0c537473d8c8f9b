/* signal_order.c - signals that Linux would have delivered by the time a call returns: those that
 * the call raises, and those that were sent before its input or the end of its wait. The keeper
 * would bring them too, but only after the program has seen the call's result. Linux promises that
 * order only to the thread that it must choose: the main thread, or else the only one that accepts
 * the signal. */
#include <fcntl.h>
#include <sys/socket.h>

#include "io/fd/descriptor.h"
#include "syscall/call/call.h"
#include "syscall/signal/signals.h"

PER_ACTIVATION _Atomic bool files_may_signal;

static void import_file(int fd)
{
	struct f_owner_ex owner = { 0 };

	signalfd_import(fd);
	descriptor_import(fd);
	/* A worker often inherits files that signal its parent. The process may join any group. */
	if (!sys(SYS_fcntl, fd, F_GETOWN_EX, &owner) && owner.pid &&
	    (owner.pid == process_id || owner.type == F_OWNER_PGRP))
		STORE(&files_may_signal, true, relaxed);
}

void signal_files_import(void)
{
	descriptors_visit_open(import_file);
}

/* An ignored signal stays pending on a thread that blocks it. The kernel drops it, since the
 * carrier does not. */
void signal_note_broken_pipe(struct thread *self)
{
	const struct call_row *row = self->row;

	if (!row->pipe || (row->send_flags && NAMED_ARG(self, row->send_flags) & MSG_NOSIGNAL) ||
	    !(signal_mask(self) & SIGBIT(SIGPIPE)) ||
	    signal_disposition(SIGPIPE) != DISPOSITION_IGNORE)
		return;
	int fd = (int)NAMED_ARG(self, row->pipe);

	if (descriptor_kind(descriptor_at(fd), fd) == KIND_MESSAGE)
		return;
	FETCH(or, &self->signals.caught, SIGBIT(SIGPIPE), seq_cst);
	thread_flag(self, ATTENTION_SIGNAL);
}

/* Likewise. A file system's own limit gives this error too, with no signal, so the call is repeated
 * under the thread's mask to see. */
long signal_note_large_file(struct thread *self)
{
	struct signal_info info;

	if (!(signal_mask(self) & SIGBIT(SIGXFSZ)) ||
	    signal_disposition(SIGXFSZ) != DISPOSITION_IGNORE)
		return -EFBIG;
	sigbits mask = sys_sigmask(SIG_BLOCK, SIGBIT(SIGXFSZ));
	long result = thread_syscall_to_end(self->call, self->context.args);

	if (signal_take_from_kernel(SIGXFSZ, &info)) {
		FETCH(or, &self->signals.caught, SIGBIT(SIGXFSZ), seq_cst);
		thread_flag(self, ATTENTION_SIGNAL);
	}
	sys_sigmask(SIG_SETMASK, mask);
	return result;
}

/* Threads that have lately accepted signals which the main thread blocks. Only hints. */
static PER_ACTIVATION struct thread *_Atomic takers[2] CACHE_ALIGNED;

/* Those in the set that no other thread is known to accept. Where there are several takers, two of
 * them make themselves known, and then none has to look. */
static sigbits left_to(struct thread *self, sigbits set)
{
	const sigbits not_for_main = set & signal_mask(main_thread);
	struct thread *_Atomic *vacant = NULL;
	bool known = false;

	if (likely(!not_for_main))
		return 0;
	set = not_for_main;
	for (size_t i = 0; i < ARRAY_SIZE(takers); i++) {
		struct thread *t = LOAD(&takers[i], relaxed);
		sigbits accepted = t && LOAD(&t->id, relaxed) ? not_for_main & ~signal_mask(t) : 0;

		known |= t == self;
		vacant = accepted ? vacant : &takers[i];
		set &= t == self ? set : ~accepted;
	}
	if (vacant && !known)
		STORE(vacant, self, relaxed);
	return set;
}

/* Could the call's result show what another process did after it sent a signal? */
static bool is_input(const struct thread *self)
{
	if (self->row->kind != CALL_READS)
		return self->row->kind != CALL_WRITES;
	struct descriptor *d = descriptor_peek(INT_ARG(self, 0));

	d = d && descriptor_is_private(d) ? LOAD(&d->peer, relaxed) : NULL;
	return !d || !descriptor_is_private(d);
}

/* Those in the set for which Linux must choose this thread. */
static sigbits bound_for(struct thread *self, sigbits set)
{
	set &= ~signal_mask(self);
	return set && self != main_thread ? left_to(self, set) : set;
}

OUT_OF_LINE long signals_precede_wake(struct thread *self)
{
	if (bound_for(self, signals_kept_in_order()))
		signals_route();
	return 0;
}

void signals_precede_result(struct thread *self)
{
	sigbits set = signals_kept_in_order();

	/* These do not end the process until the thread that Linux has chosen takes them. */
	if (self == main_thread && self->row->kind == CALL_POLLS)
		set |= SIGBIT(SIGQUIT) | SIGBIT(SIGABRT);
	set = bound_for(self, set);
	if ((unlikely(LOAD(&files_may_signal, relaxed)) && signals_handled()) ||
	    ((set || fatal_signals_may_lag()) && is_input(self))) {
		signals_route();
		fatal_signals_await_action();
	}
}
