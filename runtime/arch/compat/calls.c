/* calls.c - turns the arguments of a 32-bit call into its twin's, and the results back. */
#include <sys/mman.h>

#include "arch/compat/compat.h"
#include "arch/user.h"

enum { MOST_STRINGS = 1 << 20 }; /* their pointers alone are more than execve takes */

struct old_action {
	uint32_t handler, mask, flags, restorer;
};

/* Calls whose arguments need no conversion. */
/* clang-format off */
static const struct {
	uint16_t number, twin;
} twins[] = {
	{ 1, SYS_exit }, { 2, SYS_fork }, { 3, SYS_read }, { 4, SYS_write }, { 5, SYS_open },
	{ 6, SYS_close }, { 8, SYS_creat }, { 10, SYS_unlink }, { 12, SYS_chdir },
	{ 20, SYS_getpid }, { 27, SYS_alarm }, { 29, SYS_pause }, { 33, SYS_access },
	{ 37, SYS_kill }, { 41, SYS_dup }, { 42, SYS_pipe }, { 60, SYS_umask }, { 63, SYS_dup2 },
	{ 64, SYS_getppid }, { 85, SYS_readlink }, { 91, SYS_munmap }, { 118, SYS_fsync },
	{ 125, SYS_mprotect }, { 132, SYS_getpgid }, { 147, SYS_getsid }, { 158, SYS_sched_yield },
	{ 168, SYS_poll }, { 175, SYS_rt_sigprocmask }, { 176, SYS_rt_sigpending },
	{ 179, SYS_rt_sigsuspend },
	{ COMPAT_VFORK, SYS_vfork }, { 386, SYS_rseq },
	{ COMPAT_SIGRETURN, SYS_rt_sigreturn }, { COMPAT_RT_SIGRETURN, SYS_rt_sigreturn },
	{ 199, SYS_getuid }, { 200, SYS_getgid }, { 201, SYS_geteuid }, { 202, SYS_getegid },
	{ 219, SYS_madvise }, { 224, SYS_gettid }, { 238, SYS_tkill }, { 252, SYS_exit_group },
	{ 254, SYS_epoll_create }, { 255, SYS_epoll_ctl }, { 256, SYS_epoll_wait },
	{ 258, SYS_set_tid_address }, { 270, SYS_tgkill }, { 295, SYS_openat },
	{ 319, SYS_epoll_pwait }, { 327, SYS_signalfd4 }, { 328, SYS_eventfd2 },
	{ 329, SYS_epoll_create1 }, { 330, SYS_dup3 }, { 331, SYS_pipe2 }, { 355, SYS_getrandom },
	{ 359, SYS_socket }, { 360, SYS_socketpair }, { 362, SYS_connect }, { 364, SYS_accept4 },
	{ 369, SYS_sendto }, { 371, SYS_recvfrom }, { 403, SYS_clock_gettime },
	{ 407, SYS_clock_nanosleep }, { 422, SYS_futex }, { 426, SYS_io_uring_enter },
	{ 436, SYS_close_range },
};
/* clang-format on */

static long plain_twin(uint32_t number)
{
	for (size_t i = 0; i < ARRAY_SIZE(twins); i++)
		if (twins[i].number == number)
			return twins[i].twin;
	return COMPAT_NO_TWIN;
}

/* Puts the twin's object in the place of the program's, unless that is NULL. */
static void redirect(long *argument, void *object)
{
	if (*argument)
		*argument = (long)object;
}

static long set_arguments(long *args, long twin, long a, const void *b, void *c, long d)
{
	memcpy(args, (long[]){ a, (long)b, (long)c, d }, 4 * sizeof(*args));
	return twin;
}

/* The C library of a 32-bit program leaves the upper half of a long timeout's nanoseconds unset. */
static long convert_timeout(struct compat_call *call, long *argument)
{
	bool is_long = call->number == COMPAT_SIGTIMEDWAIT_TIME64;
	int32_t words[4] = { 0 };

	if (*argument && user_copy(words, (void *)*argument, sizeof(words) / (is_long ? 1 : 2)))
		return -EFAULT;
	call->timeout = (struct timespec){ words[0], words[is_long ? 2 : 1] };
	if (is_long)
		memcpy(&call->timeout.tv_sec, words, sizeof(call->timeout.tv_sec));
	redirect(argument, &call->timeout);
	return 0;
}

static long convert_futex(struct compat_call *call, long *args)
{
	switch (args[1] & FUTEX_CMD_MASK) {
	case FUTEX_WAIT:
	case FUTEX_WAIT_BITSET:
	case FUTEX_WAIT_REQUEUE_PI:
	case FUTEX_LOCK_PI:
	case FUTEX_LOCK_PI2:
		return convert_timeout(call, &args[3]) ?: SYS_futex;
	default:
		return SYS_futex;
	}
}

static long convert_action(struct compat_call *call, long *args)
{
	struct compat_action given = { args[1], SA_RESETHAND | SA_NODEFER, 0, { 0, 0 } };
	struct old_action old = { 0 };

	if (call->number == COMPAT_RT_SIGACTION && args[3] != sizeof(sigbits))
		return -EINVAL;
	if (args[1] && call->number != COMPAT_SIGNAL &&
	    (call->number == COMPAT_SIGACTION ? USER_READ(&old, args[1]) :
						USER_READ(&given, args[1])))
		return -EFAULT;
	if (call->number == COMPAT_SIGACTION)
		given = (struct compat_action){
			old.handler, old.flags, old.restorer, { old.mask }
		};
	call->actions[0] = (struct kernel_sigaction){
		(void *)(uintptr_t)given.handler,
		given.flags,
		(void *)(uintptr_t)given.restorer,
		(sigbits)given.mask[1] << 32 | given.mask[0],
	};
	return set_arguments(args, SYS_rt_sigaction, args[0],
			     args[1] || call->number == COMPAT_SIGNAL ? &call->actions[0] : NULL,
			     &call->actions[1], sizeof(sigbits));
}

static long report_action(const struct compat_call *call)
{
	const struct kernel_sigaction *was = &call->actions[1];
	const struct compat_action new = compat_action_from(was);
	const struct old_action old = { new.handler, new.mask[0], new.flags, new.restorer };
	const uintptr_t to = call->args[2];

	if (call->number == COMPAT_SIGNAL)
		return (long)was->handler;
	if (!to)
		return 0;
	return call->number == COMPAT_SIGACTION ? USER_WRITE(to, &old) : USER_WRITE(to, &new);
}

/* sigprocmask knows only the first 32 signals, and leaves the others as they are. */
static long convert_mask(struct compat_call *call, long *args)
{
	uint32_t low = 0;

	if (call->number != COMPAT_SIGPROCMASK) {
		if (compat_syscall(COMPAT_SGETMASK, 0, 0, 0, 0) == -ENOSYS) /* they are optional */
			return -ENOSYS;
		call->masks[0] = (int32_t)args[0];
		return set_arguments(args, SYS_rt_sigprocmask, SIG_SETMASK,
				     call->number == COMPAT_SSETMASK ? &call->masks[0] : NULL,
				     &call->masks[1], sizeof(sigbits));
	}
	if (args[1] && USER_READ(&low, args[1]))
		return -EFAULT;
	call->masks[0] = low | (args[0] == SIG_SETMASK ? call->mask >> 32 << 32 : 0);
	return set_arguments(args, SYS_rt_sigprocmask, args[0], args[1] ? &call->masks[0] : NULL,
			     &call->masks[1], sizeof(sigbits));
}

static long convert_altstack(struct compat_call *call, long *args)
{
	struct compat_stack given = { 0 };

	if (args[0] && USER_READ(&given, args[0]))
		return -EFAULT;
	call->stacks[0] = (stack_t){ (void *)(uintptr_t)given.start, (int)given.flags, given.size };
	redirect(&args[0], &call->stacks[0]);
	redirect(&args[1], &call->stacks[1]);
	return SYS_sigaltstack;
}

/* Counts an array's pointers with the NULL at its end. Copies them too, if `to` has room. */
static long widen_array(uintptr_t from, uintptr_t *to, long room)
{
	uint32_t pointer = 1;
	long count = 0;

	for (; from && pointer; count++) {
		if (count == MOST_STRINGS)
			return -E2BIG;
		if (USER_READ(&pointer, from + count * sizeof(pointer)))
			return -EFAULT;
		if (count < room - 1) /* another thread may have made it longer */
			to[count] = pointer;
	}
	return count;
}

static long convert_arrays(struct compat_call *call, long *arrays)
{
	const long counts[2] = { widen_array(arrays[0], NULL, 0), widen_array(arrays[1], NULL, 0) };

	if (counts[0] < 0 || counts[1] < 0)
		return MIN(counts[0], counts[1]);
	size_t size = (counts[0] + counts[1] + 1) * sizeof(uintptr_t);
	long start = sys(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			 -1, 0);

	if (sys_failed(start))
		return -ENOMEM;
	call->strings.start = (void *)start;
	call->strings.size = size;
	for (int i = 0; i < 2; i++) {
		uintptr_t *wide = (uintptr_t *)start + i * counts[0];

		widen_array(arrays[i], wide, counts[i]);
		redirect(&arrays[i], wide);
	}
	return 0;
}

static long call_on_descriptor(long number, struct user_desc *descriptor)
{
	return compat_syscall(number, (uintptr_t)descriptor, 0, 0, 0);
}

/* Here the TLS is a segment descriptor, which only a kernel thread can hold. The caller has it for
 * the length of the call, and the child inherits it. */
static long lend_tls(struct compat_call *call, uintptr_t descriptor)
{
	if (!call->is_promoted)
		return COMPAT_PROMOTE_FIRST;
	if (USER_READ(&call->tls, descriptor))
		return -EFAULT;
	call->own_tls.entry_number = call->tls.entry_number;
	long error = call_on_descriptor(COMPAT_GET_THREAD_AREA, &call->own_tls) ?:
			     call_on_descriptor(COMPAT_SET_THREAD_AREA, &call->tls);

	call->has_lent_tls = !error;
	return error;
}

static long convert_clone(struct compat_call *call, long *args)
{
	bool sets_tls = args[0] & CLONE_SETTLS;

	args[0] &= ~CLONE_SETTLS;
	args[CLONE_ARG_CHILD_TID] = call->args[4];
	return (sets_tls ? lend_tls(call, call->args[3]) : 0) ?: SYS_clone;
}

/* The twin judges what cannot be read. */
static long convert_clone3(struct compat_call *call, long *args)
{
	size_t size = MIN((size_t)args[1], sizeof(call->clone));

	if (size < CLONE_ARGS_SIZE_VER0 || user_copy(&call->clone, (void *)args[0], size) ||
	    !(call->clone.flags & CLONE_SETTLS))
		return SYS_clone3;
	call->clone.flags &= ~CLONE_SETTLS;
	args[0] = (long)&call->clone;
	args[1] = (long)size;
	return lend_tls(call, call->clone.tls) ?: SYS_clone3;
}

long compat_convert_arguments(struct compat_call *call, struct context *caller)
{
	long *args = caller->args;

	switch (call->number) {
	case COMPAT_EXECVE:
		return convert_arrays(call, &args[1]) ?: SYS_execve;
	case COMPAT_EXECVEAT:
		return convert_arrays(call, &args[2]) ?: SYS_execveat;
	case COMPAT_CLONE:
		return convert_clone(call, args);
	case COMPAT_CLONE3:
		return convert_clone3(call, args);
	case COMPAT_FUTEX:
		return convert_futex(call, args);
	case COMPAT_SIGNAL:
	case COMPAT_SIGACTION:
	case COMPAT_RT_SIGACTION:
		return convert_action(call, args);
	case COMPAT_SGETMASK:
	case COMPAT_SSETMASK:
	case COMPAT_SIGPROCMASK:
		return convert_mask(call, args);
	case COMPAT_SIGSUSPEND:
		call->masks[0] = args[2];
		return set_arguments(args, SYS_rt_sigsuspend, (long)call->masks,
				     (void *)sizeof(sigbits), NULL, 0);
	case COMPAT_SIGPENDING:
		args[1] = sizeof(uint32_t);
		return SYS_rt_sigpending;
	case COMPAT_SIGALTSTACK:
		return convert_altstack(call, args);
	case COMPAT_SIGTIMEDWAIT:
	case COMPAT_SIGTIMEDWAIT_TIME64:
		args[1] = (long)&call->info;
		return convert_timeout(call, &args[2]) ?: SYS_rt_sigtimedwait;
	default:
		return plain_twin(call->number);
	}
}

long compat_convert_result(struct compat_call *call, struct context *caller, long result)
{
	const uint32_t *args = call->args;
	const stack_t *stack = &call->stacks[1];

	switch (result < 0 ? 0 : call->number) {
	case COMPAT_SIGNAL:
	case COMPAT_SIGACTION:
	case COMPAT_RT_SIGACTION:
		return report_action(call);
	case COMPAT_SGETMASK:
		return (long)call->masks[1];
	case COMPAT_SSETMASK:
		return (int32_t)call->masks[1];
	case COMPAT_SIGPROCMASK:
		return args[2] ? USER_WRITE((uintptr_t)args[2], &(uint32_t){ call->masks[1] }) : 0;
	case COMPAT_SIGALTSTACK: {
		const struct compat_stack was = { (uintptr_t)stack->ss_sp, stack->ss_flags,
						  stack->ss_size };

		return args[1] ? USER_WRITE((uintptr_t)args[1], &was) : 0;
	}
	case COMPAT_SIGTIMEDWAIT:
	case COMPAT_SIGTIMEDWAIT_TIME64: {
		const struct compat_info info = compat_info_from(&call->info);

		return args[1] && USER_WRITE((uintptr_t)args[1], &info) ? -EFAULT : result;
	}
	case COMPAT_SET_ROBUST_LIST: /* the kernel has it too, but knows the thread by another id */
		return arch_hooks.set_robust_list_32(caller, args[0]);
	default:
		return result;
	}
}

void compat_release(struct compat_call *call)
{
	if (call->strings.start)
		sys(SYS_munmap, call->strings.start, call->strings.size);
	if (call->has_lent_tls)
		call_on_descriptor(COMPAT_SET_THREAD_AREA, &call->own_tls);
}
