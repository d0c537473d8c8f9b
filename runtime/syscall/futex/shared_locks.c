#include "syscall/futex/shared_locks.h"

#include "sched/kernel/lease.h"
#include "sched/kernel/promote.h"
#include "syscall/call/call.h"
#include "syscall/futex/futex.h"

pid_t shared_lock_id(void)
{
	struct kthread *k = kthread_self();

	return k->tenant.has_robust_list ? LOAD(&k->tid, relaxed) : 0;
}

long shared_lock_publish_id(struct thread *self)
{
	promoted_id_remember(self);
	return 0;
}

static long name_owner(struct thread *self)
{
	struct lock_request *request = POINTER_ARG(self, 1);
	struct tenant *tenant = &kthread_self()->tenant;

	if (request->pinned && !tenant->has_robust_list) {
		sys(SYS_set_robust_list, self->task.robust_list, sizeof(struct robust_list_head));
		tenant->has_robust_list = true;
	}
	/* Without a pin the thread holds no such lock, and may move at any time. */
	request->real_id = LOAD(&tenant->pins, relaxed) ? shared_lock_id() : 0;
	request->outer_lock = tenant->lock;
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

static long move_to_leader(struct thread *self)
{
	return thread_promote(self, COUNT_PROMOTED_LOCK);
}

/* Its id is real, and the leader has its list. But it is the leader that waiters lend their
 * priority to. */
static long prepare_main_thread(struct thread *self, const pthread_mutex_t *mutex)
{
	if (!(user_load32((const uint32_t *)&mutex->__data.__kind) & KIND_INHERITS) ||
	    !mapping_is_shared(mutex))
		return 0;
	UPDATE(&wakeful_tid, 0);
	return promotion_of(self) ? 0 : thread_call_blocking(self, move_to_leader);
}

/* A library that wraps libc's function may reach that through weft again. */
static bool is_prepared(const struct lock_request *request)
{
	return request->recorded_id == shared_lock_id() &&
	       kthread_self()->tenant.lock == request->mutex;
}

long shared_lock_prepare(struct thread *self)
{
	struct lock_request *request = POINTER_ARG(self, 1);
	const uint32_t *word = (const uint32_t *)&request->mutex->__data.__lock;

	if (self == main_thread)
		return prepare_main_thread(self, request->mutex);
	if (is_prepared(request) || !mapping_is_shared(word) ||
	    (user_load32(word) & FUTEX_TID_MASK) == LOAD(&self->id, relaxed))
		return 0;
	stand_in_act(self, request, false);
	if (request->stood_in || (request->action != LOCK_TRY && request->action != LOCK_TAKE))
		return name_owner(self);
	request->pinned = lease_try_pin(self, COUNT_PROMOTED_LOCK);
	return request->pinned ? name_owner(self) : thread_call_blocking(self, pin_or_stand_in);
}
