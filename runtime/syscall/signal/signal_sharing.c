/* signal_sharing.c - signals in a child made with CLONE_SIGHAND. It runs natively, but the table
 * of actions that it shares names the runtime's handler. */
#include "arch/interrupt.h"
#include "syscall/signal/signals.h"

/* The kernel has rewound the call, since the runtime's handler has SA_RESTART. */
static void interrupt_rewound_call(ucontext_t *interrupted)
{
	struct context now, rewound;

	context_from_machine(&now, &interrupted->uc_mcontext);
	rewound.ip = now.rcx; /* where the last syscall was to return */
	context_restart(&rewound, 0);
	if (rewound.ip != now.ip)
		return;
	now.ip = now.rcx;
	now.result = -EINTR;
	context_to_machine(&now, &interrupted->uc_mcontext);
}

/* The parent catches the signal again once it has waited. It cannot do without SIGSYS till then. */
static void die_by(int signal)
{
	const struct kernel_sigaction by_default = { .handler = SIG_DFL };

	if (signal != SIGSYS)
		sys_sigaction(signal, &by_default, NULL);
	sys(SYS_tkill, sys(SYS_gettid), signal == SIGSYS ? SIGKILL : signal);
	sys_sigmask(SIG_UNBLOCK, SIGBIT(signal));
}

void signal_catch_in_sharer(int signal, siginfo_t *info, ucontext_t *interrupted)
{
	struct kernel_sigaction action = signal_action_use(signal);
	bool is_fault = SIGBIT(signal) & FAULT_SIGNALS && info->si_code > 0;
	sigbits mask;

	if (action.handler == SIG_DFL || action.handler == SIG_IGN) {
		if (is_fault || signal_disposition(signal) == DISPOSITION_DIE)
			die_by(signal);
		return;
	}
	if (!is_fault && !(action.flags & SA_RESTART))
		interrupt_rewound_call(interrupted);
	memcpy(&mask, &interrupted->uc_sigmask, sizeof(mask));
	sys_sigmask(SIG_SETMASK,
		    mask | action.mask | (action.flags & SA_NODEFER ? 0 : SIGBIT(signal)));
	((void (*)(int, siginfo_t *, void *))action.handler)(signal, info, interrupted);
}
