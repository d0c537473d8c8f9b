/* signal_catch.c - the kernel's one handler. It may interrupt the runtime anywhere, so it takes no
 * lock and never waits: it leaves a note, and sends the thread to look. */
#include "arch/bases.h"
#include "arch/interrupt.h"
#include "sched/kernel/keeper.h"
#include "sched/wait.h"
#include "syscall/signal/signals.h"
#include "syscall/signal/stops.h"

static void catch_fault(struct kthread *k, const siginfo_t *info, ucontext_t *interrupted)
{
	const struct kernel_sigaction by_default = { .handler = SIG_DFL };

	if (LOAD(&k->cpu.program, relaxed) || (info->si_signo == SIGSYS && thread_self())) {
		k->fault = *info;
		k->fault_detail = sigframe_fault_detail(interrupted);
		thread_flag(thread_self(), ATTENTION_FAULT);
	} else if (!arch_recover_fault(interrupted)) {
		/* The runtime itself is at fault: let it happen again, for a true core. */
		sys_sigaction(info->si_signo, &by_default, NULL);
	}
}

/* Did the kernel raise this because of what the thread was doing? */
static bool arose_in(struct thread *t, const siginfo_t *info, const ucontext_t *interrupted)
{
	if (!t)
		return false;
	if (info->si_signo == SIGPIPE || info->si_signo == SIGXFSZ)
		return info->si_code == SI_USER && info->si_pid == process_id &&
		       t->call != SYS_kill && !LOAD(&cpu_self()->program, relaxed);
	/* A worker of the pool could not wake its thread from here. A sleeper gets the samples of
	 * kernel threads that block the signal. */
	return SIGBIT(info->si_signo) & PROFILING_SIGNALS && kthread_self()->role != KTHREAD_POOL &&
	       info->si_code == SI_KERNEL && !(signal_mask(t) & SIGBIT(info->si_signo)) &&
	       !arch_has_ended_wait(interrupted);
}

void signal_alert_interrupted(struct thread *t)
{
	thread_flag(t, ATTENTION_SIGNAL);
	thread_forestall_park(t); /* it may be past its last look at the flags */
}

static void keep(struct kthread *k, const siginfo_t *info, ucontext_t *interrupted)
{
	struct thread *t = LOAD(&k->current, relaxed);
	struct signal_info kept = signal_info_from(info);
	bool directed = signal_is_for_carrier(k, info) && signal_relay_note(k, &kept);
	/* It came in under the thread's own mask, as in execve. The rest must wait in the kernel.
	 */
	bool intruded = kthread_has_own_signals(k) && !(SIGBIT(kept.signal) & OPEN_SIGNALS);

	if (kept.signal == SIGSYS)
		stops_note_sigsys();
	if (!directed && !signal_keep_for_process(&kept) && intruded)
		signal_relay_note(k, &kept);
	if (intruded)
		*mask_in(interrupted) |= ~OPEN_SIGNALS;
	if (t && (directed || intruded))
		signal_alert_interrupted(t);
	if (!t || !directed)
		keeper_nudge();
}

static void sort(struct kthread *k, const siginfo_t *info, ucontext_t *interrupted)
{
	struct thread *t = LOAD(&k->current, relaxed);
	sigbits bit = SIGBIT(info->si_signo);

	if (bit & PROFILING_SIGNALS && info->si_code == SI_KERNEL)
		signal_note_cpu_timer(info->si_signo);
	if (bit & FAULT_SIGNALS && info->si_code > 0 && !signal_is_perf_trap(info)) {
		catch_fault(k, info, interrupted);
	} else if (timer_note_expiry(info, interrupted)) {
		return; /* on the keeper, which routes next */
	} else if (arose_in(t, info, interrupted)) {
		FETCH(or, &t->signals.caught, bit, seq_cst);
		if (bit & PROFILING_SIGNALS)
			signal_note_sampled(t);
		signal_alert_interrupted(t);
	} else {
		keep(k, info, interrupted);
	}
}

static void catch_on(struct kthread *k, int signal, siginfo_t *info, ucontext_t *interrupted)
{
	if (arch_intercept(info, interrupted))
		return;
	if (signal == SIGTRAP)
		signal_finish_dying(k, interrupted);
	if (signal == QUEUED_KICK_SIGNAL ||
	    (signal == SIGSYS && info->si_code <= 0 && LOAD(&k->kicks.by_sigsys, relaxed)))
		signal = KICK_SIGNAL;
	bool is_kick = signal == KICK_SIGNAL && kick_is_own(k, info);

	STORE(&k->signals_seen, LOAD(&k->signals_seen, relaxed) + 1, relaxed);
	if (signal == KICK_SIGNAL) {
		kthread_answer_kick(k);
		kicks_note_place(k, interrupted);
		signal_exec_wait_out(k);
	}
	if (kthread_has_own_signals(k))
		signal_relay_collect(k);
	if (!is_kick)
		sort(k, info, interrupted);

	struct thread *t = LOAD(&k->current, relaxed);
	uint8_t attention = t ? thread_attention(t) : 0;

	/* A call that is made for no thread is a sleep, which may always end early. */
	if (k->role == KTHREAD_POOL ? LOAD(&k->cancelled, relaxed) :
				      !t || attention & (ATTENTION_SIGNALS | ATTENTION_EVICT))
		arch_cut_syscall(interrupted);
	if (attention)
		arch_interrupt_program(interrupted);
}

void signal_catch(int signal, siginfo_t *info, void *interrupted)
{
	bool is_dormant = LOAD(&signal_sharing_has_heir, relaxed);

	if (likely(!is_dormant))
		bases_reclaim(interrupted);
	if (is_dormant || !kthread_self()) {
		signal_catch_in_sharer(info, interrupted);
		return;
	}
	catch_on(kthread_self(), signal, info, interrupted);
	bases_give_back();
}
