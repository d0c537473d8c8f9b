/* prctl.c - the options of prctl and arch_prctl. Those that set something in the calling kernel
 * thread promote the thread, and so does any that is newer than this file. */
#include <sys/prctl.h>

#include "arch/prctl.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/promote.h"
#include "sched/kernel/roster.h"
#include "syscall/thread/calls.h"
#include "syscall/thread/rights.h"

/* Newer than the oldest supported kernel headers. */
enum { LAST_KNOWN_OPTION = 79, OPTION_GET_AUXV = 0x41555856 };

static long name_kthread(void *name)
{
	kthread_set_name(name);
	return 0;
}

static long set_name(struct thread *self)
{
	char name[THREAD_NAME_BYTES] = "";

	for (size_t i = 0; i < sizeof(name) - 1 && (!i || name[i - 1]); i++)
		if (USER_READ(&name[i], ARG(self, 1) + i))
			return -EFAULT;
	lock(&self->lock);
	memcpy(self->name, name, sizeof(name));
	unlock(&self->lock);
	if (thread_has_kthread(self))
		kthread_set_name(name);
	if (self == main_thread && !runs_promoted()) /* ps shows the leader's */
		kthread_run_on(promote_leader(), name_kthread, name);
	return 0;
}

static long read_death_signal(void *signal)
{
	return sys(SYS_prctl, PR_GET_PDEATHSIG, signal);
}

static long get_death_signal(struct thread *self)
{
	int signal = 0;

	kthread_run_on(promote_leader(), read_death_signal, &signal);
	return USER_WRITE(ARG(self, 1), &signal);
}

static long set_counter_mode(struct thread *self)
{
	if (ARG(self, 1) == (clock_has_counter() ? PR_TSC_ENABLE : PR_TSC_SIGSEGV))
		return call_directly(self);
	if (ARG(self, 1) == PR_TSC_SIGSEGV)
		clock_avoid_counter();
	return call_promoted(self, COUNT_PROMOTED_SECURITY);
}

/* It names a thread, and may change the caller too. */
static long schedule_cores(struct thread *self)
{
	pid_t id = INT_ARG(self, 2);
	long args[6], result = thread_promote(self, COUNT_PROMOTED_PRIORITY);

	memcpy(args, self->context.args, sizeof(args));
	if (!result && id > 0 && id_is_virtual(id))
		result = args[2] = thread_promote_by_id(self, id, COUNT_PROMOTED_PRIORITY);
	return result < 0 ? result : thread_syscall(self, SYS_prctl, args);
}

static bool is_known(unsigned option)
{
	return option <= LAST_KNOWN_OPTION || option == PR_SET_VMA || option == OPTION_GET_AUXV;
}

static bool changes_nothing(struct thread *self)
{
	int option = INT_ARG(self, 0);

	if (option == PR_SET_NO_NEW_PRIVS)
		return sys(SYS_prctl, PR_GET_NO_NEW_PRIVS) == 1;
	if (option == PR_SET_KEEPCAPS)
		return sys(SYS_prctl, PR_GET_KEEPCAPS) == ARG(self, 1) && ARG(self, 1) >= 0;
	if (option == PR_CAPBSET_DROP)
		return !sys(SYS_prctl, PR_CAPBSET_READ, ARG(self, 1));
	return option == PR_SET_TIMERSLACK && ARG(self, 1) > 0 &&
	       sys(SYS_prctl, PR_GET_TIMERSLACK) == ARG(self, 1);
}

long call_prctl(struct thread *self)
{
	if (!runs_promoted() && changes_nothing(self))
		return call_directly(self);
	switch (INT_ARG(self, 0)) {
	case PR_SET_NAME:
		return set_name(self);
	case PR_GET_NAME:
		return USER_WRITE(ARG(self, 1), &self->name);
	case PR_GET_TID_ADDRESS:
		return USER_WRITE(ARG(self, 1), &self->task.clear_id_at);
	case PR_SET_SYSCALL_USER_DISPATCH:
		return call_set_dispatch(self);
	case PR_SET_PTRACER:
		return call_set_ptracer(self);
	case PR_SET_PDEATHSIG:
		return call_promoted(self, COUNT_PROMOTED_PROCESS);
	case PR_GET_PDEATHSIG: /* clone clears it, so only the leader has the main thread's */
		return self == main_thread ? get_death_signal(self) : call_directly(self);
	case PR_TASK_PERF_EVENTS_DISABLE:
	case PR_TASK_PERF_EVENTS_ENABLE:
		return call_promoted(self, COUNT_PROMOTED_TRACING);
	case PR_SCHED_CORE:
		return schedule_cores(self);
	case PR_SET_IO_FLUSHER:
	case PR_SET_TIMERSLACK:
		return call_promoted(self, COUNT_PROMOTED_PRIORITY);
	case PR_SET_TSC:
		return set_counter_mode(self);
	case PR_SET_SECCOMP:
		return call_seccomp(self);
	case PR_CAP_AMBIENT:
		return ARG(self, 1) == PR_CAP_AMBIENT_IS_SET ? call_directly(self) :
							       call_dropping(self);
	case PR_SET_NO_NEW_PRIVS:
	case PR_SET_SECUREBITS:
	case PR_CAPBSET_DROP:
		return call_dropping(self);
	case PR_SET_KEEPCAPS: /* once it is clear, a change of user drops more than on the others */
		return ARG(self, 1) ? call_promoted(self, COUNT_PROMOTED_SECURITY) :
				      call_dropping(self);
	case PR_MCE_KILL:
	case PR_SET_SPECULATION_CTRL:
		return call_promoted(self, COUNT_PROMOTED_SECURITY);
	default:
		return is_known(INT_ARG(self, 0)) ? call_directly(self) : call_unknown(self);
	}
}

long call_arch_prctl(struct thread *self)
{
	long result;

	if (!arch_prctl_is_known(&self->context))
		return thread_call_blocking(self, call_unknown);
	if (!arch_prctl_answer(&self->context, &result) && !(result = call_directly(self)))
		arch_prctl_note(&self->context);
	return result;
}
