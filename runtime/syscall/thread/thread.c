/* thread.c - the birth and death of threads, and the state that their TLS rests on. */
#include <asm/prctl.h>
#include <signal.h>

#include "arch/vectors.h"
#include "sched/home.h"
#include "sched/ids.h"
#include "sched/kernel/promote.h"
#include "sched/limits.h"
#include "sched/pick.h"
#include "syscall/futex/futex.h"
#include "syscall/signal/signals.h"
#include "syscall/thread/calls.h"
#include "syscall/thread/clone.h"

enum { REQUEST_STATE_PERMISSION = 0x1023 };

#define SHARED_BY_THREADS (CLONE_VM | CLONE_SIGHAND | CLONE_THREAD)
#define USUALLY_SHARED (CLONE_FS | CLONE_FILES)
#define THREAD_OPTIONS                                                                    \
	(CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_SETTID |        \
	 CLONE_CHILD_CLEARTID | CLONE_DETACHED | CLONE_PARENT | CLONE_IO | CLONE_PTRACE | \
	 CLONE_UNTRACED | CSIGNAL)

static PER_ACTIVATION _Atomic unsigned others_alive; /* one less than the live threads */

unsigned threads_alive(void)
{
	return LOAD(&others_alive, relaxed) + 1;
}

long clone_parse(const struct context *caller, long number, struct clone_request *request,
		 int (*read)(void *, const void *, size_t))
{
	const long *args = caller->args;
	struct clone_args full = { .flags = number == SYS_vfork ? CLONE_VM | CLONE_VFORK : 0 };

	if (number == SYS_clone)
		full = (struct clone_args){ .flags = (uint32_t)args[0],
					    .stack = args[1],
					    .parent_tid = args[2],
					    .child_tid = args[3],
					    .tls = args[4] };
	if (number == SYS_clone3 && (size_t)args[1] < CLONE_ARGS_SIZE_VER0)
		return -EINVAL;
	if (number == SYS_clone3 && read(&full, (void *)args[0], CLONE_ARGS_SIZE_VER0))
		return -EFAULT;
	*request = (struct clone_request){
		.flags = full.flags,
		.sp = full.stack ? full.stack + full.stack_size : caller->sp,
		.tls = full.flags & CLONE_SETTLS ? full.tls : caller->tls,
		.parent_id_at = (uint32_t *)full.parent_tid,
		.child_id_at = (uint32_t *)full.child_tid,
	};
	return 0;
}

static void inherit(struct thread *child, struct thread *parent,
		    const struct clone_request *request)
{
	memcpy(&child->context, &parent->context, offsetof(struct context, tls));
	child->context.entry = parent->context.entry;
	child->context.result = 0;
	child->context.sp = request->sp;
	child->context.tls = request->tls;
	home_enter(child, parent);
	memcpy(child->name, parent->name, sizeof(child->name));
	STORE(&child->signals.mask, signal_mask(parent), relaxed);
	if (request->flags & CLONE_CHILD_CLEARTID)
		child->clear_id_at = request->child_id_at;
}

static long give_kernel_state(struct thread *child, struct thread *parent,
			      const struct clone_request *request)
{
	uint64_t unshared = USUALLY_SHARED & ~request->flags;

	if (likely(!unshared && !thread_has_heritage(parent)))
		return 0;
	long result = thread_promote_child(child);

	return result || !unshared ? result : unshare_for_child(child, unshared);
}

static long create_thread(struct thread *self, const struct clone_request *request)
{
	struct thread *child = thread_new();

	if (!child)
		return -EAGAIN;
	inherit(child, self, request);
	if (!limits_allow_thread() || !id_assign(child) ||
	    give_kernel_state(child, self, request)) {
		if (LOAD(&child->id, relaxed))
			id_release(child);
		thread_free(child);
		return -EAGAIN;
	}
	pid_t id = LOAD(&child->id, relaxed);

	signals_note_accepted(child, ~signal_mask(child));
	thread_inherit_vectors(child);
	if (request->flags & CLONE_PARENT_SETTID)
		user_store32(request->parent_id_at, id);
	if (request->flags & CLONE_CHILD_SETTID)
		user_store32(request->child_id_at, id);
	FETCH(add, &others_alive, 1, relaxed);
	count(COUNT_THREADS_CREATED);
	thread_make_runnable(child, true);
	return id;
}

long call_clone(struct thread *self)
{
	struct clone_request request;
	long result = clone_parse(&self->context, self->call, &request, user_copy);

	if (result)
		return result;
	if (!(request.flags & CLONE_THREAD))
		return thread_call_blocking(self, call_fork);
	if ((request.flags & ~(THREAD_OPTIONS | USUALLY_SHARED)) != SHARED_BY_THREADS)
		return -EINVAL;
	result = create_thread(self, &request);
	if (likely(result != -EAGAIN))
		return result;
	limits_make_room(); /* idle stacks may hold the room that the runtime's own tables need */
	return create_thread(self, &request);
}

long call_exit(struct thread *self)
{
	uint32_t *clear_id_at = self->clear_id_at;

	robust_list_release(self);
	if (!FETCH(sub, &others_alive, 1, acq_rel))
		return call_exit_group(self);
	id_release(self);
	signals_thread_exits(self);
	count(COUNT_THREADS_EXITED);
	long step = thread_finish(self);

	/* From here on glibc may unmap the thread's stack and TLS, which the runtime never uses. */
	if (clear_id_at && !user_store32(clear_id_at, 0))
		futex_wake(clear_id_at, 1, FUTEX_BITSET_MATCH_ANY, true);
	return step;
}

long call_gettid(struct thread *self)
{
	return LOAD(&self->id, relaxed);
}

long call_set_tid_address(struct thread *self)
{
	self->clear_id_at = POINTER_ARG(self, 0);
	return call_gettid(self);
}

HOT_PATH long call_sched_yield(struct thread *self)
{
	struct carrier *c = carrier_self();

	self->context.result = 0;
	/* With nobody to give way to here, the thread that is awaited may be short of a CPU. */
	if (carrier_is_private(c) || !pick_others_wait(c))
		sys(SYS_sched_yield);
	return carrier_is_private(c) ? STEP_RETURN : step_then(self, STEP_YIELD, NULL);
}

long call_arch_prctl(struct thread *self)
{
	const uintptr_t no_base = 0;

	if (INT_ARG(self, 0) == ARCH_SET_GS)
		return -EPERM;
	if (INT_ARG(self, 0) == ARCH_GET_GS)
		return USER_WRITE(ARG(self, 1), &no_base);
	long result = call_directly(self);

	if (!result && INT_ARG(self, 0) == ARCH_SET_FS)
		self->context.tls = ARG(self, 1);
	if (!result && INT_ARG(self, 0) == REQUEST_STATE_PERMISSION)
		vectors_widen(true);
	return result;
}

long call_pkey_alloc(struct thread *self)
{
	long key = call_directly(self);

	if (key >= 0)
		vectors_widen(false);
	return key;
}
