#include "syscall/futex/escort.h"

#include <linux/audit.h>
#include <linux/prctl.h>
#include <linux/sched.h>

#include "arch/interrupt.h"
#include "arch/vectors.h"
#include "base/memory.h"
#include "sched/kernel/supply.h"
#include "syscall/futex/outsiders.h"
#include "syscall/signal/signals.h"

/* The parent may have been killed. */
#define PATIENCE (30 * SECOND)
#define STACK_DISARMS INT32_MIN /* SS_AUTODISARM */

/* The child makes the first step, and the usher the second. The parent ends it from any state. */
enum { ESCORTED, WANTS_FREEDOM, FREE, ENDED };

/* The usher frees it. */
struct escort {
	_Atomic uint32_t state;
	/* What the child would have natively: */
	struct kernel_sigaction trap_action;
	stack_t altstack;
	sigbits handled;
	bool blocks_trap;
	uint32_t keys;
};

/* Stands for a child that has been an outsider from the start. */
static struct escort unescorted;

static void usher(struct kthread *self)
{
	struct escort *e = self->supply.data;
	uint32_t state;

	while ((state = LOAD(&e->state, acquire)) == ESCORTED)
		sys_futex_wait(&e->state, state, NULL);
	if (state == WANTS_FREEDOM) {
		outsider_arrives();
		if (CAS(&e->state, &state, FREE))
			sys_futex_wake(&e->state);
		while (LOAD(&e->state, acquire) == FREE)
			sys_futex_wait(&e->state, FREE, NULL);
		outsider_leaves();
	}
	memory_free(e, sizeof(*e));
	supply_give(self);
}

/* posix_spawn's child uses no futex. Only libc itself blocks its own two signals. */
static bool is_spawning(struct thread *parent)
{
	return parent->call != SYS_vfork && (signal_mask(parent) & LIBC_SIGNALS) == LIBC_SIGNALS &&
	       patch_is_libc_wrapper(parent->context.ip);
}

/* libc sends its own only to the threads of the sender's process. */
static bool handler_may_run(sigbits handled, sigbits mask)
{
	return handled & ~mask & ~LIBC_SIGNALS;
}

struct escort *escort_begin(struct thread *parent, uint64_t flags)
{
	if (flags & CLONE_VFORK && is_spawning(parent))
		return NULL;
	/* The child could not ask a seccomp filter which calls it may add. */
	bool may_trap = (flags & (CLONE_VFORK | CLONE_SIGHAND)) == CLONE_VFORK &&
			!LOAD(&sys_is_forbidden, relaxed);
	struct escort *e = may_trap ? memory_alloc(sizeof(*e)) : NULL;
	struct kthread *k = e ? supply_take(parent->place.home->class, KTHREAD_POOL) : NULL;

	if (!k) {
		memory_free(e, sizeof(*e));
		outsider_arrives();
		return &unescorted;
	}
	e->handled = signals_handled();
	supply_assign(k, usher, e);
	return e;
}

void escort_end(struct escort *e)
{
	if (e == &unescorted) {
		outsider_leaves();
	} else if (e) {
		STORE(&e->state, ENDED, release);
		sys_futex_wake(&e->state); /* harmless if it has been freed */
	}
}

/* The rest runs in the child. That has no record of a kernel thread, which sys() may look for. */
#define RAW_PADDED(number, a, b, c, d, ...) \
	sys6(number, (long)(a), (long)(b), (long)(c), (long)(d), 0, 0)
#define raw(...) RAW_PADDED(__VA_ARGS__, 0, 0, 0, 0)

static void catch_trap(int signal, siginfo_t *info, void *interrupted);

static void set_mask(sigbits mask)
{
	raw(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
}

static void take_trap_signal(struct escort *e)
{
	const struct kernel_sigaction catching = {
		.handler = catch_trap,
		.flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART | SIGNAL_HAS_RESTORER,
		.restorer = arch_signal_return,
		.mask = LIBC_SIGNALS,
	};

	raw(SYS_rt_sigaction, SIGSYS, &catching, &e->trap_action, sizeof(sigbits));
}

static void give_trap_signal(const struct escort *e)
{
	raw(SYS_rt_sigaction, SIGSYS, &e->trap_action, NULL, sizeof(sigbits));
}

static void await_freedom(struct escort *e)
{
	const struct timespec patience = time_to_timespec(PATIENCE);

	STORE(&e->state, WANTS_FREEDOM, release);
	raw(SYS_futex, &e->state, FUTEX_WAKE_PRIVATE, INT32_MAX);
	while (LOAD(&e->state, acquire) == WANTS_FREEDOM &&
	       raw(SYS_futex, &e->state, FUTEX_WAIT_PRIVATE, WANTS_FREEDOM, &patience) !=
		       -ETIMEDOUT)
		continue;
}

/* Linux restores the mask from here when the handler returns. */
static sigbits *mask_in(ucontext_t *frame)
{
	return (sigbits *)&frame->uc_sigmask;
}

static sigbits true_mask(const struct escort *e, ucontext_t *frame)
{
	return *mask_in(frame) | (e->blocks_trap ? SIGBIT(SIGSYS) : 0);
}

static void set_free(struct escort *e, ucontext_t *frame)
{
	await_freedom(e);
	raw(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF);
	give_trap_signal(e);
	*mask_in(frame) = true_mask(e, frame);
	frame->uc_stack = e->altstack;
}

/* To block more is harmless here, so the kernel checks the arguments in that way. */
static long change_mask(struct escort *e, ucontext_t *frame, const long args[6])
{
	sigbits old = true_mask(e, frame), set = 0;
	int how = (int)args[0];
	long result = raw(SYS_rt_sigprocmask, SIG_BLOCK, args[1], NULL, args[3]);

	if (result || (args[1] && (unsigned)how > SIG_SETMASK))
		return result ? result : -EINVAL;
	if (args[1]) {
		memcpy(&set, (void *)args[1], sizeof(set));
		set = how == SIG_BLOCK ? old | set : how == SIG_UNBLOCK ? old & ~set : set;
		e->blocks_trap = set & SIGBIT(SIGSYS);
		*mask_in(frame) = set & ~SIGBIT(SIGSYS) & ~UNBLOCKABLE_SIGNALS;
	}
	if (args[2] && !(result = raw(SYS_rt_sigprocmask, SIG_BLOCK, NULL, args[2], sizeof(old))))
		memcpy((void *)args[2], &old, sizeof(old));
	return result;
}

static long change_action(struct escort *e, const long args[6])
{
	int signal = (int)args[0];
	struct kernel_sigaction now = { 0 };

	if (args[1])
		set_mask(ALL_SIGNALS);
	if (signal == SIGSYS)
		give_trap_signal(e);
	long result = sys_with(SYS_rt_sigaction, args);

	if (args[1] && !raw(SYS_rt_sigaction, signal, NULL, &now, sizeof(sigbits)))
		e->handled =
			(e->handled & ~SIGBIT(signal)) |
			(now.handler != SIG_DFL && now.handler != SIG_IGN ? SIGBIT(signal) : 0);
	if (signal == SIGSYS)
		take_trap_signal(e);
	return result;
}

/* The kernel ends dispatch with the old program. */
static long execute(struct escort *e, ucontext_t *frame, const struct context *call)
{
	give_trap_signal(e);
	set_mask(true_mask(e, frame));
	long result = sys_with(call->result, call->args);

	set_mask(ALL_SIGNALS);
	take_trap_signal(e);
	return result;
}

/* It uses no futex, and cannot tell that a handler makes it. */
static bool is_plain(long number, const long args[6])
{
	static const uint16_t calls[] = {
		SYS_access,
		SYS_capget,
		SYS_capset,
		SYS_chdir,
		SYS_chroot,
		SYS_clock_gettime,
		SYS_clock_nanosleep,
		SYS_close,
		SYS_close_range,
		SYS_dup,
		SYS_dup2,
		SYS_dup3,
		SYS_exit,
		SYS_exit_group,
		SYS_fchdir,
		SYS_fcntl,
		SYS_fstat,
		SYS_getdents64,
		SYS_getegid,
		SYS_geteuid,
		SYS_getgid,
		SYS_getgroups,
		SYS_getpid,
		SYS_getppid,
		SYS_getresgid,
		SYS_getresuid,
		SYS_getrlimit,
		SYS_getuid,
		SYS_ioctl,
		SYS_lseek,
		SYS_mount,
		SYS_nanosleep,
		SYS_newfstatat,
		SYS_open,
		SYS_openat,
		SYS_prlimit64,
		SYS_read,
		SYS_sched_getaffinity,
		SYS_sched_setaffinity,
		SYS_setgid,
		SYS_setgroups,
		SYS_setpgid,
		SYS_setpriority,
		SYS_setregid,
		SYS_setresgid,
		SYS_setresuid,
		SYS_setreuid,
		SYS_setrlimit,
		SYS_setsid,
		SYS_setuid,
		SYS_umask,
		SYS_unshare,
		SYS_write,
	};

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (calls[i] == number)
			return true;
	return number == SYS_prctl && (args[0] == PR_SET_PDEATHSIG || args[0] == PR_SET_KEEPCAPS ||
				       args[0] == PR_CAP_AMBIENT);
}

/* False if the child must make the call itself. */
static bool serve(struct escort *e, ucontext_t *frame, struct context *call)
{
	long number = call->result;

	keys_write(e->keys);
	if (number == SYS_rt_sigprocmask)
		call->result = change_mask(e, frame, call->args);
	else if (number == SYS_rt_sigaction)
		call->result = change_action(e, call->args);
	else if (number == SYS_execve || number == SYS_execveat)
		call->result = execute(e, frame, call);
	else if (is_plain(number, call->args))
		call->result = sys_with(number, call->args);
	else
		return false;
	return true;
}

static void catch_trap(int signal, siginfo_t *info, void *interrupted)
{
	ucontext_t *frame = interrupted;
	struct escort *e = *(struct escort **)frame->uc_stack.ss_sp;
	struct context call;

	if (info->si_code != CODE_SYSCALL_DISPATCH) { /* it is meant for the child */
		set_free(e, frame);
		raw(SYS_rt_tgsigqueueinfo, raw(SYS_getpid), raw(SYS_gettid), signal, info);
		return;
	}
	context_from_machine(&call, &frame->uc_mcontext);
	bool is_served = info->si_arch == SYS_AUDIT_ARCH && serve(e, frame, &call);

	if (!is_served)
		context_restart(&call, call.result);
	context_to_machine(&call, &frame->uc_mcontext);
	if (!is_served || handler_may_run(e->handled, true_mask(e, frame)))
		set_free(e, frame);
}

void escort_attach(struct escort *e, struct frame_state *state, void *stack, size_t size)
{
	if (!e || e == &unescorted)
		return;
	e->handled |= signals_handled(); /* another thread may have changed an action meanwhile */
	if (handler_may_run(e->handled, state->mask) || arch_dispatch_syscalls(true)) {
		await_freedom(e);
		return;
	}
	take_trap_signal(e);
	e->altstack = state->altstack;
	e->blocks_trap = state->mask & SIGBIT(SIGSYS);
	e->keys = keys_read();
	*(struct escort **)stack = e;
	/* With that flag, the return from a handler may install another. */
	state->altstack = (stack_t){ .ss_sp = stack, .ss_flags = STACK_DISARMS, .ss_size = size };
	state->mask &= ~SIGBIT(SIGSYS);
}
