/* signal_sharing.c - signals in a *sharer*, a child made with CLONE_SIGHAND. It runs natively, but
 * the table of actions that it shares names the runtime's handler, and must go on doing so.
 *
 * So its syscalls trap. Those on actions are served here, and the rest are made from the runtime's
 * code once the handler has returned. A trap is fatal while SIGSYS is blocked, so that bit of its
 * mask is kept here. */
#include <linux/audit.h>
#include <sys/prctl.h>

#include "arch/interrupt.h"
#include "arch/user.h"
#include "base/memory.h"
#include "syscall/signal/signals.h"

enum { TASK_IDS = 1 << 22 };
enum { IS_TRAPPED = 1, BLOCKS_SIGSYS = 2, HAS_SIGSYS = 4 };

/* By task id. Each is set as a sharer starts, and then used with all signals blocked. */
static PER_ACTIVATION uint8_t *_Atomic states;
static PER_ACTIVATION long (*_Atomic clone_in_sharer)(ucontext_t *frame);

bool signal_sharing_prepare(long (*clone)(ucontext_t *frame))
{
	uint8_t *none = NULL, *made = LOAD(&states, acquire) ? NULL : pages_map(TASK_IDS);

	if (made && !CAS(&states, &none, made))
		pages_unmap(made, TASK_IDS);
	STORE(&clone_in_sharer, clone, relaxed);
	signal_actions_note_sharer();
	return LOAD(&states, acquire);
}

static uint8_t *own_state(void)
{
	return &LOAD(&states, acquire)[sys(SYS_gettid) % TASK_IDS];
}

static sigbits *mask_in(ucontext_t *frame)
{
	return (sigbits *)&frame->uc_sigmask;
}

/* Returns the mask that the kernel is to have for the program's. */
static sigbits hide_sigsys(uint8_t *state, sigbits mask)
{
	if (!(*state & IS_TRAPPED))
		return mask;
	if (mask & SIGBIT(SIGSYS)) {
		*state |= BLOCKS_SIGSYS;
	} else {
		if (*state & HAS_SIGSYS)
			sys(SYS_tkill, sys(SYS_gettid), SIGSYS);
		*state = IS_TRAPPED;
	}
	return mask & ~SIGBIT(SIGSYS);
}

sigbits signal_sharing_begin(sigbits mask)
{
	uint8_t *state = own_state();

	*state = arch_dispatch_syscalls(true) ? 0 : IS_TRAPPED;
	return hide_sigsys(state, mask);
}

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

static void deliver(uint8_t *state, siginfo_t *info, ucontext_t *interrupted)
{
	int signal = info->si_signo;
	bool is_fault = SIGBIT(signal) & FAULT_SIGNALS && info->si_code > 0;

	if (signal == SIGSYS && !is_fault && *state & BLOCKS_SIGSYS) {
		*state |= HAS_SIGSYS;
		return;
	}
	struct kernel_sigaction action = signal_action_use(signal);

	if (action.handler == SIG_DFL || action.handler == SIG_IGN) {
		if (is_fault || signal_disposition(signal) == DISPOSITION_DIE)
			die_by(signal);
		return;
	}
	if (!is_fault && !(action.flags & SA_RESTART))
		interrupt_rewound_call(interrupted);
	action.mask |= *mask_in(interrupted) | (action.flags & SA_NODEFER ? 0 : SIGBIT(signal));
	sys_sigmask(SIG_SETMASK, hide_sigsys(state, action.mask));
	((void (*)(int, siginfo_t *, void *))action.handler)(signal, info, interrupted);
	sys_sigmask(SIG_SETMASK, ALL_SIGNALS);
}

int signal_sharing_copy(void *to, const void *from, size_t size)
{
	sys_sigmask(SIG_UNBLOCK, SIGBIT(SIGSEGV) | SIGBIT(SIGBUS));
	int result = user_copy(to, from, size);

	sys_sigmask(SIG_SETMASK, ALL_SIGNALS);
	return result;
}

static long change_action(const long args[6])
{
	struct kernel_sigaction action, old;
	long result = signal_action_read(args, &action, signal_sharing_copy);

	if (result)
		return result;
	signal_actions_adopt();
	lock(&signal_actions_lock);
	old = signal_action_exchange_locked((int)args[0], args[1] ? &action : NULL, false);
	unlock(&signal_actions_lock);
	return args[2] ? signal_sharing_copy((void *)args[2], &old, sizeof(old)) : 0;
}

/* For a call that changes the mask, or hands it to the next program. A handler that runs meanwhile
 * takes SIGSYS out of it again. */
static long call_under_own_mask(uint8_t *state, ucontext_t *frame, const struct context *call)
{
	*state &= ~BLOCKS_SIGSYS;
	sys_sigmask(SIG_SETMASK, *mask_in(frame));
	long result = sys_with(call->result, call->args);

	*mask_in(frame) = sys_sigmask(SIG_SETMASK, ALL_SIGNALS);
	*mask_in(frame) |= *state & BLOCKS_SIGSYS ? SIGBIT(SIGSYS) : 0;
	return result;
}

/* A filter or a rule of its own would see the runtime's calls, and the others work only from where
 * they are. From then on the sharer is left to the kernel. */
static bool ends_trapping(const siginfo_t *info, const struct context *call)
{
	enum { GAP_BEGIN = 335, GAP_END = 424 }; /* there lie the calls of probes */
	int option = call->result == SYS_prctl ? (int)call->args[0] : 0;

	return info->si_arch != SYS_AUDIT_ARCH || call->result == SYS_rt_sigreturn ||
	       call->result == SYS_seccomp || option == PR_SET_SECCOMP ||
	       option == PR_SET_SYSCALL_USER_DISPATCH ||
	       (call->result >= GAP_BEGIN && call->result < GAP_END);
}

static void serve_trap(uint8_t *state, const siginfo_t *info, ucontext_t *frame)
{
	struct context call;

	context_from_machine(&call, &frame->uc_mcontext);
	long number = call.result;

	if (ends_trapping(info, &call)) {
		arch_dispatch_syscalls(false);
		*state = 0;
		context_restart(&call, number);
	} else if (number == SYS_rt_sigaction) {
		call.result = change_action(call.args);
	} else if (number == SYS_rt_sigprocmask || number == SYS_execve || number == SYS_execveat) {
		call.result = call_under_own_mask(state, frame, &call);
	} else if (number == SYS_clone || number == SYS_clone3 || number == SYS_fork ||
		   number == SYS_vfork) {
		call.result = LOAD(&clone_in_sharer, relaxed)(frame);
	} else {
		context_call_exempt(&call);
	}
	context_to_machine(&call, &frame->uc_mcontext);
}

/* For its length the frame has the program's mask. */
void signal_catch_in_sharer(siginfo_t *info, ucontext_t *interrupted)
{
	if (SIGBIT(info->si_signo) & (SIGBIT(SIGSEGV) | SIGBIT(SIGBUS)) && info->si_code > 0 &&
	    arch_recover_fault(interrupted))
		return;
	uint8_t untrapped = 0, *state = LOAD(&states, acquire) ? own_state() : &untrapped;
	pid_t id = (pid_t)sys(SYS_gettid);

	*mask_in(interrupted) |= *state & BLOCKS_SIGSYS ? SIGBIT(SIGSYS) : 0;
	if (*state && info->si_signo == SIGSYS && info->si_code == CODE_SYSCALL_DISPATCH)
		serve_trap(state, info, interrupted);
	else
		deliver(state, info, interrupted);
	if (id == sys(SYS_gettid)) /* the program's handler may have forked */
		*mask_in(interrupted) = hide_sigsys(state, *mask_in(interrupted));
}
