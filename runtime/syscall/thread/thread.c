/* thread.c - the birth and death of threads, and the state that their TLS rests on. */
#include <fcntl.h>
#include <signal.h>

#include "arch/bases.h"
#include "arch/compat/compat.h"
#include "arch/vectors.h"
#include "io/fd/shared_table.h"
#include "sched/home.h"
#include "sched/kernel/class.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/limits.h"
#include "sched/kernel/policy.h"
#include "sched/kernel/promote.h"
#include "sched/pick.h"
#include "syscall/file/fanotify.h"
#include "syscall/futex/futex.h"
#include "syscall/signal/signals.h"
#include "syscall/thread/calls.h"
#include "syscall/thread/clone.h"
#include "syscall/thread/libc_rseq.h"
#include "syscall/thread/seccomp.h"

enum { PIDFD_OF_THREAD = O_EXCL };

#define SHARED_BY_THREADS (CLONE_VM | CLONE_SIGHAND | CLONE_THREAD)
#define USUALLY_SHARED (CLONE_FS | CLONE_FILES)
#define THREAD_OPTIONS                                                                    \
	(CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_SETTID |        \
	 CLONE_CHILD_CLEARTID | CLONE_DETACHED | CLONE_PARENT | CLONE_IO | CLONE_PTRACE | \
	 CLONE_UNTRACED)
#define NEW_NAMESPACES (CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWCGROUP)
/* With these the call may park. */
#define RARE_OPTIONS (CLONE_VFORK | CLONE_PIDFD)

struct creator_hold {
	struct thread *creator;
	_Atomic bool released;
};

static long read_clone_args(struct clone_args *full, const char *given, size_t size,
			    int (*read)(void *, const void *, size_t))
{
	if (size > PAGE_BYTES)
		return -E2BIG;
	if (size < CLONE_ARGS_SIZE_VER0)
		return -EINVAL;
	if (read(full, given, MIN(size, sizeof(*full))))
		return -EFAULT;
	/* The kernel judges a process's arguments. A thread's fail as on one that is this old. */
	for (size_t at = sizeof(*full); at < size && full->flags & CLONE_THREAD; at++) {
		char newer;

		if (read(&newer, given + at, 1))
			return -EFAULT;
		if (newer)
			return -E2BIG;
	}
	return 0;
}

static bool has_all(uint64_t flags, uint64_t wanted)
{
	return (flags & wanted) == wanted;
}

static long check_for_thread(const struct clone_args *full, long number)
{
	uint64_t flags = full->flags;

	if ((flags & ~(THREAD_OPTIONS | USUALLY_SHARED | NEW_NAMESPACES | RARE_OPTIONS)) !=
		    SHARED_BY_THREADS ||
	    has_all(flags, CLONE_NEWNS | CLONE_FS) ||
	    has_all(flags, CLONE_NEWIPC | CLONE_SYSVSEM) ||
	    has_all(flags, CLONE_PIDFD | CLONE_DETACHED) ||
	    (has_all(flags, CLONE_PIDFD | CLONE_PARENT_SETTID) && full->pidfd == full->parent_tid))
		return -EINVAL;
	if (number == SYS_clone3 &&
	    (flags & CLONE_DETACHED || full->exit_signal || !full->stack != !full->stack_size ||
	     !full->set_tid != !full->set_tid_size))
		return -EINVAL;
	return full->set_tid ? -EPERM : 0; /* ids are weft's to choose */
}

long clone_parse(const struct context *caller, long number, struct clone_request *request,
		 int (*read)(void *, const void *, size_t))
{
	const long *args = caller->args;
	struct clone_args full = { .flags = number == SYS_vfork ? CLONE_VM | CLONE_VFORK : 0 };
	long error =
		number == SYS_clone3 ? read_clone_args(&full, (char *)args[0], args[1], read) : 0;

	if (number == SYS_clone)
		full = (struct clone_args){ .flags = (uint32_t)args[0] & ~CSIGNAL,
					    .stack = args[1],
					    .pidfd = args[2],
					    .parent_tid = args[2],
					    .child_tid = args[CLONE_ARG_CHILD_TID],
					    .tls = args[CLONE_ARG_TLS] };
	*request = (struct clone_request){
		.flags = full.flags,
		.sp = full.stack ? full.stack + full.stack_size : caller->sp,
		.tls = full.flags & CLONE_SETTLS ? full.tls : caller->tls,
		.parent_id_at = (uint32_t *)full.parent_tid,
		.child_id_at = (uint32_t *)full.child_tid,
		.pidfd_at = (uint32_t *)full.pidfd,
		.refusal =
			!error && full.flags & CLONE_THREAD ? check_for_thread(&full, number) : 0,
	};
	return error;
}

static void inherit(struct thread *child, struct thread *parent,
		    const struct clone_request *request)
{
	memcpy(&child->context, &parent->context, offsetof(struct context, tls));
	child->context.entry = parent->context.entry;
	context_start_child(&child->context, request->sp);
	child->context.tls = request->tls;
	child->context.has_gs_base = false;
	if (unlikely(parent->context.has_gs_base))
		bases_set_own_gs(&child->context, bases_own_gs(&parent->context));
	home_enter(child, home_usual(parent));
	parent->place.accepted_on = 0;
	memcpy(child->name, parent->name, sizeof(child->name));
	STORE(&child->signals.mask, signal_mask(parent), relaxed);
	libc_rseq_inherit(child, parent);
	if (request->flags & CLONE_CHILD_CLEARTID)
		child->task.clear_id_at = request->child_id_at;
}

/* From a fiber, as if the parent had asked for it. */
static long open_pidfd(struct thread *self, struct thread *child, uint32_t *pidfd_at)
{
	const long given[] = { self->call, ARG(self, 0), ARG(self, 1) };
	uint32_t old;

	if (USER_READ(&old, pidfd_at) || user_store32(pidfd_at, old))
		return -EFAULT;
	self->call = SYS_pidfd_open;
	ARG(self, 0) = LOAD(&child->id, relaxed);
	ARG(self, 1) = PIDFD_OF_THREAD;
	long fd = call_pidfd_open(self);

	self->call = given[0];
	ARG(self, 0) = given[1];
	ARG(self, 1) = given[2];
	return fd < 0 ? fd : user_store32(pidfd_at, fd);
}

/* Before it has an id, by which another thread could promote it. */
static long give_kernel_state(struct thread *child, const struct clone_request *request,
			      bool has_promoted_parent)
{
	uint64_t unshared = (USUALLY_SHARED & ~request->flags) | (NEW_NAMESPACES & request->flags);
	bool is_apart = unshared || request->flags & CLONE_PIDFD;

	if (likely(!is_apart && (!has_promoted_parent || class_admit(child, NULL))))
		return 0;
	long result = unlikely(seccomp_prevents_clone()) ?
			      seccomp_promote_child(child) :
			      thread_promote_child(child, is_apart, NULL);

	return !result && unshared ? unshare_for_child(child, unshared) : result;
}

static long give_id(struct thread *child, struct thread *parent,
		    const struct clone_request *request)
{
	if (!id_assign(child, parent))
		return -EAGAIN;
	if (unlikely(promotion_of(child)))
		STORE(&promotion_of(child)->id, LOAD(&child->id, relaxed), relaxed);
	return unlikely(request->flags & CLONE_PIDFD) ?
		       open_pidfd(parent, child, request->pidfd_at) :
		       0;
}

static long create_thread(struct thread *self, const struct clone_request *request,
			  struct creator_hold *hold)
{
	bool adds;
	struct thread *child = thread_new(&adds);
	bool is_promoted = runs_promoted(); /* once only: another thread may promote this one */

	if (!child)
		return -EAGAIN;
	if (unlikely(is_promoted))
		class_leave(self);
	inherit(child, self, request);
	child->task.creator_hold = hold;
	long error = limits_allow_thread(adds) ? give_kernel_state(child, request, is_promoted) :
						 -EAGAIN;

	if (error || (error = give_id(child, self, request))) {
		if (LOAD(&child->id, relaxed))
			id_release(child);
		if (promotion_of(child))
			kthread_dismiss(LOAD(&child->place.own_kthread, relaxed));
		thread_free(child);
		return error;
	}
	pid_t id = LOAD(&child->id, relaxed);

	signals_note_accepted(child, ~signal_mask(child));
	thread_inherit_vectors(child);
	if (request->flags & CLONE_PARENT_SETTID)
		user_store32(request->parent_id_at, id);
	if (request->flags & CLONE_CHILD_SETTID)
		user_store32(request->child_id_at, id);
	threads_note_start();
	if (unlikely(LOAD(&events_name_threads, seq_cst)))
		fanotify_follow_new_thread(id);
	count(COUNT_THREADS_CREATED);
	if (self == main_thread)
		policy_note_start(self);
	if (unlikely(LOAD(&options.policy, relaxed) == POLICY_KERNEL))
		thread_flag(child, ATTENTION_MOVE);
	thread_make_runnable(child, true);
	return id;
}

static long create_reclaiming(struct thread *self, const struct clone_request *request,
			      struct creator_hold *hold)
{
	long result = request->refusal ? request->refusal : create_thread(self, request, hold);

	if (likely(result != -EAGAIN))
		return result;
	limits_reclaim(); /* idle stacks may hold the room that the runtime's own tables need */
	return create_thread(self, request, hold);
}

static long clone_in_fiber(struct thread *self)
{
	struct creator_hold hold = { .creator = self };
	struct clone_request request;
	long result = clone_parse(&self->context, self->call, &request, user_copy);
	bool waits = request.flags & CLONE_VFORK;

	if (!result)
		result = create_reclaiming(self, &request, waits ? &hold : NULL);
	if (result > 0 && waits)
		wait_for_flag(self, WAIT_FUTEX, &hold.released);
	return result;
}

static void release_creator(struct creator_hold *hold)
{
	struct thread *creator = hold->creator; /* `hold` may vanish once released */

	STORE(&hold->released, true, release);
	thread_wake(creator);
}

/* The main thread hands on what another process has set for it. A look takes eight calls, so a
 * burst of threads shares one.  */
static bool must_take_settings(void)
{
	static PER_ACTIVATION uint64_t looked_at;
	uint64_t now = clock_ticks();

	if (likely(now - looked_at < clock_ticks_in(MILLISECOND)))
		return false;
	looked_at = now;
	return main_thread_is_set_apart();
}

long call_clone(struct thread *self)
{
	struct clone_request request;
	long result = clone_parse(&self->context, self->call, &request, user_copy);

	if (result)
		return result;
	if (!(request.flags & CLONE_THREAD))
		return thread_call_blocking(self, call_fork);
	if (self == main_thread && unlikely(must_take_settings())) {
		main_thread_take_settings();
		return -ERESTARTNOINTR;
	}
	if (unlikely(request.flags & RARE_OPTIONS))
		return thread_call_blocking(self, clone_in_fiber);
	return create_reclaiming(self, &request, NULL);
}

long call_exit(struct thread *self)
{
	uint32_t *clear_id_at = self->task.clear_id_at;
	pid_t id = LOAD(&self->id, relaxed);

	robust_list_release(self);
	if (threads_note_exit(self))
		return call_exit_group(self);
	if (unlikely(self->task.has_rseq))
		rseq_detach(&thread_extras(self)->rseq);
	id_release(self);
	futex_pi_thread_exits(self, id);
	shared_table_note_exit();
	signals_thread_exits(self);
	count(COUNT_THREADS_EXITED);
	if (unlikely(self == main_thread))
		promote_end_leader();
	uint32_t keys = keys_read(); /* the id may lie in memory that needs them */
	struct creator_hold *hold = self->task.creator_hold;
	long step = thread_finish(self);

	/* From here on glibc may unmap the thread's stack and TLS, which the runtime never uses. */
	keys_write(keys);
	carrier_expose(kthread_self());
	bool cleared = clear_id_at && !user_store32(clear_id_at, 0);

	carrier_cover(kthread_self());
	if (cleared)
		futex_wake(clear_id_at, 1, FUTEX_BITSET_MATCH_ANY, true);
	keys_write(KEYS_INITIAL);
	if (unlikely(hold))
		release_creator(hold);
	return step;
}

long call_gettid(struct thread *self)
{
	return LOAD(&self->id, relaxed);
}

long call_set_tid_address(struct thread *self)
{
	self->task.clear_id_at = POINTER_ARG(self, 0);
	return call_gettid(self);
}

HOT_PATH long call_sched_yield(struct thread *self)
{
	struct carrier *c = carrier_self();

	self->context.result = 0;
	/* With nobody to give way to here, the thread that is awaited may be short of a CPU. */
	if (!c || !pick_others_wait(c))
		sys(SYS_sched_yield);
	if (runs_promoted())
		return signals_precede_wake(self);
	return step_then(self, STEP_YIELD, signals_kept_in_order() ? signals_precede_wake : NULL);
}
