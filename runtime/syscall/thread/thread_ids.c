/* thread_ids.c - the remaining calls that take a thread's id, which the kernel has never heard of.
 * A kernel thread that has the same state stands in; where none does, the thread is promoted. */
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <sys/resource.h>

#include "sched/kernel/ids.h"
#include "sched/kernel/limits.h"
#include "sched/kernel/promote.h"
#include "syscall/file/calls.h"
#include "syscall/signal/signals.h"
#include "syscall/thread/calls.h"

enum { PIDFD_OF_THREAD = O_EXCL };

static pid_t stand_in_for(pid_t id)
{
	struct thread *t = id == process_id ? NULL : thread_find(id);

	return t ? thread_stand_in(t) : id;
}

/* Runs a handler with one argument replaced. */
static long call_replacing(struct thread *self, int argument, long value,
			   long (*handler)(struct thread *))
{
	long given = ARG(self, argument);

	ARG(self, argument) = value;
	long result = handler(self);

	ARG(self, argument) = given;
	return result;
}

long call_about_thread(struct thread *self)
{
	long args[6];

	memcpy(args, self->context.args, sizeof(args));
	args[0] = stand_in_for(INT_ARG(self, 0));
	if (self->call == SYS_kcmp)
		args[1] = stand_in_for(INT_ARG(self, 1));
	return thread_syscall(self, self->call, args);
}

static void precede_limit(struct thread *self, int first)
{
	struct rlimit limit;

	if (INT_ARG(self, first) == RLIMIT_NPROC && ARG(self, first + 1) &&
	    !USER_READ(&limit, ARG(self, first + 1)))
		limits_precede_task_limit(limit.rlim_cur);
}

long call_set_limit(struct thread *self)
{
	bool is_plain = self->call == SYS_setrlimit;

	if (is_plain || !INT_ARG(self, 0) || thread_find(INT_ARG(self, 0)))
		precede_limit(self, !is_plain);
	long result = is_plain ? call_directly(self) : call_about_thread(self);

	limits_follow_task_limit();
	if (!result && (is_plain || ARG(self, 2)))
		limits_review();
	return result;
}

long call_capabilities(struct thread *self)
{
	struct __user_cap_header_struct header, *given = POINTER_ARG(self, 0);

	if (USER_READ(&header, given) || !thread_find(header.pid))
		return call_directly(self);
	uint32_t version = header.version;

	header.pid = header.pid == LOAD(&self->id, relaxed) ? 0 : stand_in_for(header.pid);
	long result = sys(self->call, &header, ARG(self, 1));

	if (header.version != version) /* the kernel says which one it wants */
		USER_WRITE(&given->version, &header.version);
	return result;
}

static long promote_to_get_signals(struct thread *self, pid_t id)
{
	long tid = thread_promote_by_id(self, id, COUNT_PROMOTED_TRACING);
	struct thread *t = tid < 0 ? NULL : thread_find_and_lock(id);

	if (!t)
		return tid;
	struct kthread *k = LOAD(&t->place.own_kthread, relaxed);

	STORE(&k->kicks.queue, true, seq_cst);
	STORE(&k->promotion.gets_signals, true, relaxed);
	unlock(&t->lock);
	kicks_await_last_urgent(self, k);
	return tid;
}

long call_pidfd_open(struct thread *self)
{
	pid_t id = INT_ARG(self, 0);
	long tid = stand_in_for(id);

	if (tid != id && ARG(self, 1) & PIDFD_OF_THREAD)
		tid = promote_to_get_signals(self, id);
	return tid < 0 && tid != id ? tid : call_replacing(self, 0, tid, call_creating);
}

long call_perf_event_open(struct thread *self)
{
	pid_t id = INT_ARG(self, 1) ? INT_ARG(self, 1) : LOAD(&self->id, relaxed);
	/* The event's owner, whose prctl turns it on and off, is the kernel thread that opens it.
	 */
	long result = thread_promote(self, COUNT_PROMOTED_TRACING);

	if (result)
		return result;
	if (ARG(self, 4) & PERF_FLAG_PID_CGROUP || !thread_find(id))
		return call_creating(self);
	long tid = thread_promote_by_id(self, id, COUNT_PROMOTED_TRACING);

	return tid < 0 ? tid : call_replacing(self, 1, tid, call_creating);
}

static long set_owner(struct thread *self)
{
	struct f_owner_ex owner;

	if (USER_READ(&owner, ARG(self, 2)) || owner.pid == process_id || !thread_find(owner.pid))
		return call_directly(self);
	long tid = owner.type == F_OWNER_TID ? promote_to_get_signals(self, owner.pid) : process_id;

	owner.pid = (pid_t)tid;
	return tid < 0 ? tid : call_replacing(self, 2, (long)&owner, call_directly);
}

static long get_owner(struct thread *self)
{
	long result = call_directly(self);
	struct f_owner_ex owner;

	if (result || USER_READ(&owner, ARG(self, 2)) || owner.type != F_OWNER_TID)
		return result;
	owner.pid = promoted_id_for(owner.pid);
	return USER_WRITE(ARG(self, 2), &owner);
}

long call_fcntl_with_ids(struct thread *self)
{
	int command = INT_ARG(self, 1);

	if (command == F_SETOWN || command == F_SETOWN_EX || command == F_NOTIFY ||
	    command == F_SETLEASE)
		STORE(&files_may_signal, true, relaxed);
	if (command == F_SETOWN_EX)
		return set_owner(self);
	if (command == F_GETOWN_EX)
		return get_owner(self);
	if (command == F_SETOWN && thread_find(INT_ARG(self, 2)))
		return call_replacing(self, 2, process_id, call_directly);
	long result = call_fcntl(self);

	return command == F_GETOWN && result > 0 ? promoted_id_for((pid_t)result) : result;
}
