/* signal_kick.c - keeps the runtime's kicks apart from the program's own use of that signal, and
 * times them against calls. */
#include "arch/interrupt.h"
#include "sched/kernel/roster.h"
#include "sched/wait.h"
#include "syscall/signal/signals.h"

/* Past RLIMIT_SIGPENDING the kernel drops a kick's details. */
static bool is_blank(const siginfo_t *info)
{
	return info->si_code == SI_USER && !info->si_pid && !info->si_uid;
}

/* A SIGURG that the program sends through a thread's pidfd has the same details as a kick, but such
 * a thread's kicks queue. */
static bool looks_like_kick(struct kthread *self, const siginfo_t *info)
{
	return info->si_code == SI_TKILL && info->si_pid == process_id &&
	       (info->si_signo != KICK_SIGNAL || !LOAD(&self->kicks.queue, relaxed) ||
		LOAD(&self->kicks.may_be_urgent, seq_cst));
}

/* A sender counts itself and then sets the flag. */
static void forget_urgent_if_settled(struct kthread *self)
{
	if (LOAD(&self->kicks.begun, seq_cst) == self->kicks.settled &&
	    EXCHANGE(&self->kicks.may_be_urgent, false, seq_cst) &&
	    LOAD(&self->kicks.begun, seq_cst) != self->kicks.settled)
		STORE(&self->kicks.may_be_urgent, true, seq_cst);
}

bool kick_is_own(struct kthread *self, const siginfo_t *info)
{
	uint32_t sent = LOAD(&self->kicks.sent, seq_cst);
	uint32_t expected = LOAD(&self->kicks.begun, seq_cst) - self->kicks.settled;
	bool own = is_blank(info) ? expected : looks_like_kick(self, info);
	sigbits pending = 0, kicks = info->si_signo == SIGSYS ? SIGBIT(SIGSYS) : KICK_SIGNALS;

	/* Kicks merge. Signals are blocked in the handler, so any that came later is pending. */
	if (own && expected == 1)
		self->kicks.settled++;
	else if (expected && (int32_t)(sent - self->kicks.settled) > 0 &&
		 !sys(SYS_rt_sigpending, &pending, sizeof(pending)) && !(pending & kicks))
		self->kicks.settled = sent;
	forget_urgent_if_settled(self);
	return own;
}

/* True if it could not tell whether that was needed. */
static bool repeat_if_swallowed(struct kthread *k)
{
	uint32_t unanswered = LOAD(&k->kicks.unanswered, seq_cst);

	if (unanswered < 2 || !LOAD(&k->tid, relaxed))
		return false;
	sigbits pending = signals_of_kthread(k);

	if (pending != ALL_SIGNALS && pending & SIGBIT(QUEUED_KICK_SIGNAL))
		return false;
	if (CAS(&k->kicks.unanswered, &unanswered, 0)) /* or another has merged, and says so */
		kthread_kick(k);
	return pending == ALL_SIGNALS;
}

/* Kicks that are repeated blindly may pile up, so they become ever rarer. */
int64_t kicks_review(void)
{
	static PER_ACTIVATION int64_t due, span;
	bool was_blind = false;

	if (likely(!LOAD(&kicks_have_merged, seq_cst)))
		return NEVER;
	due = due ?: clock_now() + MAX(span, KICK_IS_LOST);
	if (clock_now() < due)
		return due;
	due = 0;
	STORE(&kicks_have_merged, false, seq_cst);
	for (struct kthread *k = kthread_first(); k; k = k->next)
		was_blind |= repeat_if_swallowed(k);
	span = was_blind ? 2 * MAX(span, KICK_IS_LOST) : 0;
	return NEVER;
}

static void await_senders(struct kthread *self)
{
	unsigned attempts = 0;

	while (LOAD(&self->kicks.sent, seq_cst) != LOAD(&self->kicks.begun, seq_cst))
		backoff(&attempts);
}

/* Kicks that have merged can leave the flag set, until another makes the handler count again. */
void kicks_await_last_urgent(struct thread *self, struct kthread *k)
{
	/* It may be in a call that no signal ends, and waiting there for the caller. */
	const int64_t deadline = clock_now() + 200 * MILLISECOND;

	await_senders(k);
	while (LOAD(&k->kicks.may_be_urgent, seq_cst) && LOAD(&k->tid, relaxed) &&
	       clock_now() < deadline && !kthread_kick(k))
		wait_for_span(self, 200 * MICROSECOND);
}

/* A sender counts itself and then reads the flag; this does the reverse. */
void kicks_defer(void)
{
	struct kthread *self = kthread_self();

	STORE(&self->kicks.deferring, true, seq_cst);
	await_senders(self);
	if (LOAD(&self->kicks.sent, relaxed) != self->kicks.settled)
		sys(SYS_gettid); /* a kick that is pending arrives on the way back */
}

void kicks_resume(void)
{
	struct kthread *self = kthread_self();

	STORE(&self->kicks.deferring, false, seq_cst);
	await_senders(self);
	if (EXCHANGE(&self->kicks.deferred, false, seq_cst))
		kthread_kick(self);
}

/* A signal that arises in the call must get in, since it ends a wait or samples this thread. So
 * must one that is sent to the kernel thread, since the relay does not look for open signals. */
static sigbits awaited_in_kernel(struct kthread *self, struct thread *caller)
{
	sigbits awaited = PROFILING_SIGNALS;

	if (self->role == KTHREAD_POOL) /* its handler could not wake the thread */
		return 0;
	if (caller->call == SYS_io_uring_enter) /* any other call ends when it raises these */
		awaited |= SIGBIT(SIGPIPE) | SIGBIT(SIGXFSZ);
	if (kthread_has_own_signals(self) && LOAD(&self->promotion.gets_signals, relaxed))
		awaited |= ~signals_ignored();
	return awaited & ~signal_mask(caller);
}

/* The kernel cuts the call of whichever kernel thread it chooses for an open signal of the
 * process's. So the others are blocked, but for SIGSYS, as which kicks come meanwhile. None is in
 * flight at either change. */
void kicks_shield_call(struct thread *caller, bool is_up)
{
	const sigbits shielded = OPEN_SIGNALS & ~SIGBIT(SIGSYS);
	struct kthread *self = kthread_self();

	kicks_defer();
	STORE(&self->kicks.may_be_urgent, false, seq_cst); /* or a kick would come to find out */
	STORE(&self->kicks.by_sigsys, is_up, seq_cst);
	if (is_up)
		sys_sigmask(SIG_BLOCK, shielded & ~awaited_in_kernel(self, caller));
	else
		sys_sigmask(SIG_UNBLOCK, shielded);
	kicks_resume();
}

void kicks_pass_safe_place(void)
{
	EXCHANGE(&kthread_self()->kicks.is_awaited, false, acquire);
}

void kicks_note_place(struct kthread *self, ucontext_t *interrupted)
{
	/* Acquire makes the coming filter visible. */
	if (likely(!LOAD(&self->kicks.is_awaited, acquire)))
		return;
	if (LOAD(&self->substitutes, relaxed)) /* or the kernel would start it again, unchecked */
		arch_cut_syscall(interrupted);
	if (LOAD(&self->cpu.program, relaxed) || arch_is_at_safe_syscall(interrupted))
		STORE(&self->kicks.is_awaited, false, relaxed);
}

/* A kick would make the program's own call start again, under the filter. One that seems to run the
 * program may be patching it, in a handler. */
static bool may_be_about_to_call(struct kthread *k)
{
	return LOAD(&k->tid, relaxed) && LOAD(&k->doorbell, seq_cst) != BELL_ASLEEP &&
	       !LOAD(&k->kicks.by_sigsys, relaxed) && !k->state.is_unfit &&
	       (LOAD(&k->phase, seq_cst) != PHASE_IN_KERNEL || LOAD(&k->substitutes, relaxed));
}

/* Returns whether it is still awaited. */
static bool ask_for_place(struct kthread *k, bool is_patient)
{
	if (!LOAD(&k->kicks.is_awaited, relaxed))
		return false;
	if (!is_patient || !may_be_about_to_call(k)) {
		STORE(&k->kicks.is_awaited, false, relaxed);
		return false;
	}
	if (LOAD(&k->phase, seq_cst) == PHASE_IN_KERNEL && LOAD(&k->substitutes, relaxed))
		kthread_kick(k);
	else
		kthread_kick_politely(k);
	return true;
}

void kicks_await_checked_calls(void)
{
	/* A debugger may hold one, or a page fault that only the caller can serve. */
	const int64_t deadline = clock_now() + 2 * SECOND;
	unsigned attempts = 0;

	kthreads_await_remote_call(); /* a sleeper may be making one */
	for (struct kthread *k = kthread_first(); k; k = k->next)
		STORE(&k->kicks.is_awaited, k != kthread_self(), seq_cst);
	for (bool any = true; any; backoff(&attempts)) {
		bool is_patient = !LOAD(&kicks_may_fail, relaxed) && clock_now() < deadline;

		any = false;
		for (struct kthread *k = kthread_first(); k; k = k->next)
			any |= ask_for_place(k, is_patient);
	}
}
