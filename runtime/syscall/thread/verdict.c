/* verdict.c - gives the program's calls what its seccomp filters say. A known filter is evaluated
 * here. One from before activation is asked, as is a tracer or a supervisor. */
#include "arch/patch/patch.h"
#include "sched/cputime.h"
#include "sched/kernel/killed.h"
#include "sched/kernel/promote.h"
#include "syscall/file/fd_alloc.h"
#include "syscall/signal/signals.h"
#include "syscall/thread/calls.h"
#include "syscall/thread/rights.h"
#include "syscall/thread/seccomp.h"

enum { CODE_SECCOMP = 1, LARGEST_ERRNO = 4095, REMEMBERED_FILES = 4096, BAD_ADDRESS = -4096 };

/* A call that the runtime emulates or replaces, and how to make it so that it gets past the filter
 * and then fails: one argument, which filters have no cause to read, is spoiled. */
static const struct probe {
	uint16_t number;
	uint8_t argument, error;
	int value;
	bool takes_file;
} probes[] = {
	{ SYS_read, 1, EFAULT, BAD_ADDRESS, true },
	{ SYS_write, 1, EFAULT, BAD_ADDRESS, true },
	{ SYS_readv, 1, EFAULT, BAD_ADDRESS, true },
	{ SYS_writev, 1, EFAULT, BAD_ADDRESS, true },
	{ SYS_pread64, 1, EFAULT, BAD_ADDRESS, true },
	{ SYS_pwrite64, 1, EFAULT, BAD_ADDRESS, true },
	{ SYS_recvmsg, 1, EFAULT, BAD_ADDRESS, false },
	{ SYS_sendmsg, 1, EFAULT, BAD_ADDRESS, false },
	{ SYS_connect, 1, EFAULT, BAD_ADDRESS, false },
	{ SYS_select, 0, EINVAL, -1, false },
	{ SYS_pselect6, 0, EINVAL, -1, false },
	{ SYS_poll, 1, EINVAL, -1, false },
	{ SYS_ppoll, 1, EINVAL, -1, false },
	{ SYS_epoll_pwait2, 2, EINVAL, -1, false },
	{ SYS_nanosleep, 0, EFAULT, BAD_ADDRESS, false },
	{ SYS_clock_nanosleep, 2, EFAULT, BAD_ADDRESS, false },
	{ SYS_getrusage, 1, EFAULT, BAD_ADDRESS, false },
	{ SYS_rt_sigaction, 3, EINVAL, 0, false },
	{ SYS_rt_sigprocmask, 3, EINVAL, 0, false },
	{ SYS_rt_sigsuspend, 1, EINVAL, 0, false },
	{ SYS_rt_sigtimedwait, 3, EINVAL, 0, false },
	{ SYS_rt_sigpending, 1, EINVAL, -1, false },
	{ SYS_sigaltstack, 0, EFAULT, BAD_ADDRESS, false },
	{ SYS_tkill, 0, EINVAL, 0, false },
	{ SYS_tgkill, 1, EINVAL, 0, false },
	{ SYS_rt_tgsigqueueinfo, 3, EFAULT, BAD_ADDRESS, false },
	{ SYS_futex, 0, EINVAL, 1, false },
	{ SYS_futex_waitv, 0, EINVAL, 0, false },
	{ SYS_set_robust_list, 1, EINVAL, 0, false },
	{ SYS_get_robust_list, 0, ESRCH, -1, false },
	{ SYS_sched_yield, 0, 0, 0, false },
	{ SYS_clone3, 1, EINVAL, 0, false },
};

/* What the filter from before activation is known to let through. It never changes. */
static PER_ACTIVATION struct {
	_Atomic uint8_t probe_of[FILTER_KNOWN_CALLS]; /* 0 until the first call; then 1 more */
	_Atomic uint64_t files[ARRAY_SIZE(probes)][REMEMBERED_FILES / 64];
	_Atomic bool returned[FILTER_KNOWN_CALLS];
} passed;

static const struct probe *probe_for(unsigned number)
{
	if (number >= FILTER_KNOWN_CALLS)
		return NULL;
	size_t index = LOAD(&passed.probe_of[number], relaxed);

	if (!index) {
		for (index = 1; index <= ARRAY_SIZE(probes) && probes[index - 1].number != number;)
			index++;
		STORE(&passed.probe_of[number], index, relaxed);
	}
	return index <= ARRAY_SIZE(probes) ? &probes[index - 1] : NULL;
}

static bool has_trapped(struct thread *self)
{
	return thread_attention(self) & ATTENTION_FAULT;
}

/* The kernel names the runtime's instruction, and leaves the call's number as its result. */
static long correct_trap(struct thread *self, long result)
{
	siginfo_t *info = &kthread_self()->fault;

	if (unlikely(has_trapped(self)) && info->si_signo == SIGSYS)
		info->si_call_addr = (void *)patch_original_address(self->context.ip);
	return result;
}

/* Returns the answer that the filter or its supervisor has given, or STEP_RETURN for none. */
static long ask(struct thread *self, const struct probe *probe)
{
	long args[6];

	memcpy(args, self->context.args, sizeof(args));
	args[probe->argument] = probe->value;
	long result = thread_syscall(self, self->call, args);
	/* The kernel itself gives these, for the arguments that it checks first. */
	bool is_native = result == -probe->error || result == -EBADF || result == -EINVAL ||
			 result == -ESPIPE || result == -ENOTSOCK || result == -EFAULT;

	return is_native && !has_trapped(self) ? STEP_RETURN : correct_trap(self, result);
}

static bool is_transfer(long number)
{
	return number == SYS_read || number == SYS_write || number == SYS_readv ||
	       number == SYS_writev || number == SYS_pread64 || number == SYS_pwrite64 ||
	       number == SYS_preadv || number == SYS_pwritev || number == SYS_preadv2 ||
	       number == SYS_pwritev2 || number == SYS_recvfrom || number == SYS_sendto ||
	       number == SYS_sendfile || number == SYS_splice || number == SYS_tee;
}

/* Is the call as exact in the kernel as in the runtime, if slower? */
static bool can_go_as_it_is(long number)
{
	return is_transfer(number) || number == SYS_recvmsg || number == SYS_sendmsg ||
	       number == SYS_connect || number == SYS_poll || number == SYS_select ||
	       number == SYS_epoll_wait || number == SYS_sched_yield;
}

static long call_as_it_is(struct thread *self)
{
	return thread_call_blocking(self, call_on_pool);
}

long seccomp_after_refusal(struct thread *self)
{
	return seccomp_filter() && can_go_as_it_is(self->call) ? call_on_pool(self) : -ENOSYS;
}

/* A worker of the pool that is killed leaves its thread waiting, so a carrier tries these first. */
static bool goes_to_pool(long number)
{
	return number == SYS_fsync || number == SYS_fdatasync || number == SYS_msync ||
	       number == SYS_sync || number == SYS_syncfs || number == SYS_sync_file_range ||
	       number == SYS_fallocate || number == SYS_syslog || number == SYS_copy_file_range ||
	       number == SYS_msgsnd || number == SYS_semop || number == SYS_mq_timedsend;
}

static long try_on_carrier(struct thread *self)
{
	long result = call_names_hidden(self) ? -EBADF : call_directly(self);

	if (!has_trapped(self) && result != -EBADF && result != -ERESTARTNOINTR)
		STORE(&passed.returned[self->call], true, relaxed);
	return correct_trap(self, result);
}

static long obey_inherited(struct thread *self)
{
	const struct probe *probe = probe_for(self->call);

	if (unlikely(runs_promoted()))
		killed_look_soon();
	if (!probe && goes_to_pool(self->call) && !LOAD(&passed.returned[self->call], relaxed))
		return try_on_carrier(self);
	/* An empty transfer would succeed, and might send an empty message. */
	if (!probe || (probe->takes_file && !ARG(self, 2)))
		return STEP_RETURN;
	size_t file = probe->takes_file ? (unsigned)ARG(self, 0) % REMEMBERED_FILES : 0;
	_Atomic uint64_t *word = &passed.files[probe - probes][file / 64];

	if (likely(LOAD(word, relaxed) >> file % 64 & 1))
		return STEP_RETURN;
	long answer = ask(self, probe);

	if (answer == STEP_RETURN)
		FETCH(or, word, 1UL << file % 64, relaxed);
	return answer;
}

static long raise_trap(struct thread *self, int data, bool fatal)
{
	struct kthread *k = kthread_self();

	k->fault = (siginfo_t){ .si_signo = SIGSYS, .si_errno = data, .si_code = CODE_SECCOMP };
	k->fault.si_call_addr = (void *)patch_original_address(self->context.ip);
	k->fault.si_syscall = (int)self->context.result;
	k->fault.si_arch = SYS_AUDIT_ARCH;
	k->fault_detail = (struct fault_detail){ 0 };
	if (fatal) /* a fault that is blocked ends the process */
		FETCH(or, &self->signals.mask, SIGBIT(SIGSYS), seq_cst);
	thread_flag(self, ATTENTION_FAULT);
	return STEP_RETURN;
}

static long kill_thread(struct thread *self)
{
	return threads_alive() == 1 ? raise_trap(self, 0, true) : call_thread_exit(self);
}

static bool is_silent(struct thread *self)
{
	return promotion_of(self) && promotion_of(self)->is_silent;
}

void seccomp_inherit_carrier(struct kthread *k)
{
	struct thread *t = LOAD(&k->current, relaxed);
	bool strict = seccomp_filter() && seccomp_filter()->strict;

	if (is_silent(t))
		killed_count_silent(-1);
	rights_forget(t);
	arch_dispatch_syscalls(true);
	cputime_start(k);
	if (t->in_coroutine)
		thread_return_stack(t);
	t->in_coroutine = false;
	if (strict && t->call != SYS_exit && threads_alive() == 1)
		sys(SYS_kill, process_id, SIGKILL);
	arch_run_program(
		sched_proceed(t, t->call == SYS_exit ? call_thread_exit(t) : kill_thread(t)));
}

static long obey_supervisor(struct thread *self)
{
	const struct probe *probe = probe_for(self->call);
	long answer = STEP_RETURN;

	if (can_go_as_it_is(self->call) && !call_names_hidden(self))
		return call_as_it_is(self);
	if (self->call == SYS_gettid && (answer = call_directly(self)) == kthread_self()->tid)
		answer = STEP_RETURN;
	if (probe)
		answer = ask(self, probe);
	/* The other handlers make the call itself. */
	return answer == STEP_RETURN ? syscall_route(self) : answer;
}

static long serve(struct thread *self, const struct filter *filter)
{
	long answer = seccomp_inherited ? obey_inherited(self) : STEP_RETURN;

	if (answer != STEP_RETURN)
		return answer;
	/* Only the kernel can tell the others that such a thread has ended. */
	if (filter && self->call == SYS_exit && is_silent(self))
		return sys(SYS_exit, ARG(self, 0));
	if (filter && filter->forbids_asking && can_go_as_it_is(self->call) &&
	    !call_names_hidden(self))
		return call_as_it_is(self);
	answer = syscall_route(self);
	return answer > STEP_EXITED && seccomp_inherited ? correct_trap(self, answer) : answer;
}

__attribute__((noinline)) long seccomp_dispatch(struct thread *self)
{
	const struct filter *filter = seccomp_filter();
	uint32_t verdict =
		filter ? filter_verdict(filter, (int)self->context.result, self->context.args,
					patch_original_address(self->context.ip)) :
			 SECCOMP_RET_ALLOW;
	int data = (int)(verdict & SECCOMP_RET_DATA);

	switch (verdict & SECCOMP_RET_ACTION_FULL) {
	case SECCOMP_RET_ALLOW:
	case SECCOMP_RET_LOG:
		return serve(self, filter);
	case SECCOMP_RET_TRACE:
	case SECCOMP_RET_USER_NOTIF:
		return obey_supervisor(self);
	case SECCOMP_RET_ERRNO:
		return -MIN(data, LARGEST_ERRNO);
	case SECCOMP_RET_TRAP:
		return raise_trap(self, data, false);
	case SECCOMP_RET_KILL_THREAD:
		return is_silent(self) ? sys_with(self->context.result, self->context.args) :
					 kill_thread(self);
	default:
		return raise_trap(self, 0, true);
	}
}
