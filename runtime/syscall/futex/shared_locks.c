#include "syscall/futex/shared_locks.h"

#include "sched/kernel/lease.h"
#include "syscall/call/call.h"
#include "syscall/futex/futex.h"

pid_t shared_lock_id(void)
{
	struct kthread *k = kthread_self();

	return k->tenant.has_robust_list ? LOAD(&k->tid, relaxed) : 0;
}

static long name_owner(struct thread *self)
{
	struct lock_request *request = POINTER_ARG(self, 1);
	struct tenant *tenant = &kthread_self()->tenant;

	if (request->pinned && !tenant->has_robust_list) {
		sys(SYS_set_robust_list, self->task.robust_list, sizeof(struct robust_list_head));
		tenant->has_robust_list = true;
		promoted_id_remember(self);
	}
	/* Without a pin the thread holds no such lock, and may move at any time. */
	request->real_id = LOAD(&tenant->pins, relaxed) ? shared_lock_id() : 0;
	if (request->real_id)
		tenant->lock = request->mutex;
	return 0;
}

static long pin_or_stand_in(struct thread *self)
{
	struct lock_request *request = POINTER_ARG(self, 1);

	request->pinned = !lease_pin(self, COUNT_PROMOTED_LOCK);
	if (!request->pinned)
		stand_in_act(self, request, true);
	return name_owner(self);
}

long shared_lock_prepare(struct thread *self)
{
	struct lock_request *request = POINTER_ARG(self, 1);
	const uint32_t *word = (const uint32_t *)&request->mutex->__data.__lock;

	/* The main thread's id is real, and the first kernel thread has its list. */
	if (self == main_thread || !mapping_is_shared(word) ||
	    (user_load32(word) & FUTEX_TID_MASK) == LOAD(&self->id, relaxed))
		return 0;
	stand_in_act(self, request, false);
	if (request->stood_in || (request->action != LOCK_TRY && request->action != LOCK_TAKE))
		return name_owner(self);
	request->pinned = lease_try_pin(self, COUNT_PROMOTED_LOCK);
	return request->pinned ? name_owner(self) : thread_call_blocking(self, pin_or_stand_in);
}
