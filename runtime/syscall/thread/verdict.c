/* verdict.c - gives the program's calls what its seccomp filters say. A known filter is evaluated
 * here. One from before activation is asked, as is a tracer or a supervisor. */
#include "arch/patch/patch.h"
#include "sched/cputime.h"
#include "sched/kernel/monitor.h"
#include "sched/kernel/promote.h"
#include "syscall/file/fd_alloc.h"
#include "syscall/signal/signals.h"
#include "syscall/thread/calls.h"
#include "syscall/thread/rights.h"
#include "syscall/thread/seccomp.h"

enum { CODE_SECCOMP = 1, LARGEST_ERRNO = 4095, REMEMBERED_FILES = 4096 };

/* What the filter from before activation is known to let through. It never changes. */
static PER_ACTIVATION_TABLE struct {
	_Atomic uint64_t files[FILTER_KNOWN_CALLS][REMEMBERED_FILES / 64];
	_Atomic bool returned[FILTER_KNOWN_CALLS];
} passed;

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
static long ask(struct thread *self, const struct filter_probe *probe)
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

static long call_in_order(struct thread *self)
{
	return signals_catch_up(call_on_pool(self));
}

static long call_as_it_is(struct thread *self)
{
	return thread_call_blocking(self, call_in_order);
}

long seccomp_after_refusal(struct thread *self)
{
	return seccomp_any_is_known() && self->row->exact_in_kernel ? call_on_pool(self) : -ENOSYS;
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
	const struct filter_probe *probe = self->row->probe.exists ? &self->row->probe : NULL;

	if (unlikely(runs_promoted()))
		killed_look_soon();
	if (!probe && self->row->tries_carrier && !LOAD(&passed.returned[self->call], relaxed))
		return try_on_carrier(self);
	/* An empty transfer would succeed, and might send an empty message. */
	if (!probe || (probe->takes_file && !ARG(self, 2)))
		return STEP_RETURN;
	size_t file = probe->takes_file ? (unsigned)ARG(self, 0) % REMEMBERED_FILES : 0;
	_Atomic uint64_t *word = &passed.files[self->call][file / 64];

	if (likely(LOAD(word, relaxed) >> file % 64 & 1))
		return STEP_RETURN;
	long answer = ask(self, probe);

	if (answer == STEP_RETURN)
		FETCH(or, word, 1UL << file % 64, relaxed);
	return answer;
}

static long raise_trap(struct thread *self, int data, bool fatal)
{
	if (fatal) /* a fault that is blocked ends the process */
		FETCH(or, &self->signals.mask, SIGBIT(SIGSYS), seq_cst);
	signal_trap_call(self, CODE_SECCOMP, data);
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
	rights_forget();
	arch_dispatch_syscalls(true);
	cputime_start(k);
	if (t->run.in_fiber)
		thread_return_stack(t);
	t->run.in_fiber = false;
	if (strict && t->call != SYS_exit && threads_alive() == 1)
		sys(SYS_kill, process_id, SIGKILL);
	arch_run_program(
		sched_proceed(t, t->call == SYS_exit ? call_thread_exit(t) : kill_thread(t)));
}

static long obey_supervisor(struct thread *self, call_handler *route)
{
	const struct filter_probe *probe = self->row->probe.exists ? &self->row->probe : NULL;
	long answer = STEP_RETURN;

	if (self->row->exact_in_kernel && !call_names_hidden(self))
		return call_as_it_is(self);
	if (self->call == SYS_gettid && (answer = call_directly(self)) == kthread_self()->tid)
		answer = STEP_RETURN;
	if (probe)
		answer = ask(self, probe);
	/* The other handlers make the call itself. */
	return answer == STEP_RETURN ? route(self) : answer;
}

static long serve(struct thread *self, const struct filter *filter, call_handler *route)
{
	long answer = seccomp_inherited ? obey_inherited(self) : STEP_RETURN;

	if (answer != STEP_RETURN)
		return answer;
	/* Only the kernel can tell the others that such a thread has ended. */
	if (filter && self->call == SYS_exit && is_silent(self))
		return sys(SYS_exit, ARG(self, 0));
	if (filter && filter->forbids_asking && self->row->exact_in_kernel &&
	    !call_names_hidden(self))
		return call_as_it_is(self);
	answer = route(self);
	return answer > STEP_EXITED && seccomp_inherited ? correct_trap(self, answer) : answer;
}

__attribute__((noinline)) long seccomp_dispatch(struct thread *self, call_handler *route)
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
		return serve(self, filter, route);
	case SECCOMP_RET_TRACE:
	case SECCOMP_RET_USER_NOTIF:
		return obey_supervisor(self, route);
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
