/* identity.c - a thread's affinity and scheduling. One that is not promoted has what its class's
 * model has. */
#include <linux/ioprio.h>
#include <sched.h>
#include <sys/resource.h>

#include "numa/topology.h"
#include "sched/kernel/class.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/keeper.h"
#include "sched/kernel/promote.h"
#include "sched/kernel/roster.h"
#include "syscall/thread/calls.h"
#include "syscall/thread/seccomp.h"

/* Which argument names a thread, or -1 if the call is about something else. */
static int id_argument(struct thread *self)
{
	if (self->call == SYS_getpriority || self->call == SYS_setpriority)
		return INT_ARG(self, 0) == PRIO_PROCESS ? 1 : -1;
	if (self->call == SYS_ioprio_get || self->call == SYS_ioprio_set)
		return INT_ARG(self, 0) == IOPRIO_WHO_PROCESS ? 1 : -1;
	return 0;
}

/* The virtual thread's id that the call is about, or 0. */
static pid_t target_of(struct thread *self)
{
	int argument = id_argument(self);

	if (argument < 0)
		return 0;
	pid_t id = INT_ARG(self, argument) ? promoted_id_for(INT_ARG(self, argument)) :
					     LOAD(&self->id, relaxed);

	return id_is_virtual(id) ? id : 0;
}

struct question {
	long number, args[6];
};

static long ask_here(void *question)
{
	const struct question *q = question;

	return seccomp_passes(q->number, q->args) ? sys_with(q->number, q->args) : -EPERM;
}

/* A sandbox may let each kernel thread name only itself, by 0. */
static bool is_refused_for_id(struct thread *self, const struct question *q)
{
	return !seccomp_passes(q->number, q->args) && seccomp_passes(q->number, self->context.args);
}

static long call_about(struct thread *self, pid_t tid)
{
	struct question q = { .number = self->call };

	memcpy(q.args, self->context.args, sizeof(q.args));
	q.args[id_argument(self)] = tid;
	if (likely(!is_refused_for_id(self, &q))) {
		long result = sys_with(q.number, q.args);

		/* A filter for all threads may have come meanwhile. */
		if (!sys_failed(result) || !is_refused_for_id(self, &q))
			return result;
	}
	struct kthread *k = kthread_find(tid);

	q.args[id_argument(self)] = 0;
	return k ? kthread_run_on(k, ask_here, &q) : -ESRCH;
}

/* The main thread's are the leader's, which another process may have changed. */
static pid_t tid_like(struct thread *t)
{
	return t == main_thread ? process_id : class_tid_like(t);
}

long call_get_scheduling(struct thread *self)
{
	pid_t id = target_of(self);
	struct thread *t = id ? thread_find(id) : NULL;

	if (!t)
		return id && id != process_id ? -ESRCH : call_directly(self);
	for (;;) {
		pid_t tid = tid_like(t);
		long result = call_about(self, tid);

		if (tid_like(t) == tid)
			return result;
	}
}

static bool narrows_affinity(struct thread *self, pid_t model)
{
	struct cpu_mask wanted = { { 0 } }, allowed = { { 0 } };

	user_copy(&wanted, POINTER_ARG(self, 2), MIN((unsigned)ARG(self, 1), sizeof(wanted)));
	sys(SYS_sched_getaffinity, model, sizeof(allowed), &allowed);
	return memcmp(&wanted, &allowed, topology.mask_bytes) != 0;
}

/* False if the call sets what the class has anyway. */
static bool changes_anything(struct thread *self, pid_t model)
{
	enum { NICE_BIAS = 20 };
	int priority = -1;

	if (self->call == SYS_sched_setaffinity)
		return narrows_affinity(self, model);
	if (self->call == SYS_setpriority)
		return NICE_BIAS - sys(SYS_getpriority, PRIO_PROCESS, model) != INT_ARG(self, 2);
	if (self->call == SYS_sched_setparam)
		USER_READ(&priority, ARG(self, 1));
	if (self->call == SYS_sched_setscheduler && INT_ARG(self, 1) == SCHED_OTHER)
		USER_READ(&priority, ARG(self, 2));
	return priority || sys(SYS_sched_getscheduler, model) != SCHED_OTHER;
}

static bool set_keepers_priority(int priority)
{
	const struct sched_param wanted = { priority };

	return !sys(SYS_sched_setscheduler, keeper_tid(),
		    (priority ? SCHED_FIFO : SCHED_OTHER) | SCHED_RESET_ON_FORK, &wanted);
}

/* A busy real-time thread would keep the keeper from the CPU, and so get no signal. At the same
 * priority that would be for good, while the kernel leaves ordinary threads a share. */
static void keep_keeper_ahead_of(pid_t tid)
{
	static PER_ACTIVATION LOCK(keeper_priority) raising;
	static PER_ACTIVATION int highest;
	struct sched_param now = { 0 };

	if (sys(SYS_sched_getparam, tid, &now) || !now.sched_priority)
		return;
	lock(&raising);
	if (now.sched_priority > highest) {
		highest = now.sched_priority;
		if (!set_keepers_priority(highest + 1))
			set_keepers_priority(0);
	}
	unlock(&raising);
}

long call_set_scheduling(struct thread *self)
{
	pid_t id = target_of(self);
	struct thread *t = id ? thread_find(id) : NULL;

	if (!t)
		return id && id != process_id ? -ESRCH : call_directly(self);
	if (!promotion_of(t) && !changes_anything(self, tid_like(t))) /* for its verdict */
		return seccomp_inherited ? call_about(self, tid_like(t)) : 0;
	settings_note_call(self->call);
	long tid = thread_promote_for_call(self, id,
					   self->call == SYS_sched_setaffinity ?
						   COUNT_PROMOTED_AFFINITY :
						   COUNT_PROMOTED_PRIORITY);

	if (tid < 0)
		return tid;
	long result = call_about(self, (pid_t)tid);

	if (!result && self->call != SYS_sched_setaffinity)
		keep_keeper_ahead_of((pid_t)tid);
	thread_end_promoted_call(id);
	return result;
}

long call_set_memory_policy(struct thread *self)
{
	pid_t id = LOAD(&self->id, relaxed);

	settings_note_call(self->call);
	long result = thread_promote_for_call(self, id, COUNT_PROMOTED_AFFINITY);

	if (result < 0)
		return result;
	result = call_directly(self);
	thread_end_promoted_call(id);
	return result;
}
