#include "syscall/futex/shared_locks.h"

#include "sched/kernel/promote.h"
#include "syscall/call/call.h"
#include "syscall/futex/futex.h"

pid_t shared_lock_id(struct thread *self)
{
	struct promotion *promotion = promotion_of(self);

	return promotion && promotion->has_robust_list ? LOAD(&kthread_self()->tid, relaxed) : 0;
}

static long find_identity(struct thread *self)
{
	struct lock_request *request = POINTER_ARG(self, 1);
	bool takes = request->action == LOCK_TRY || request->action == LOCK_TAKE;

	stand_in_act(self, request, false);
	if (takes && !request->stood_in && !shared_lock_id(self)) {
		if (thread_promote(self, COUNT_PROMOTED_LOCK)) {
			stand_in_act(self, request, true);
		} else {
			sys(SYS_set_robust_list, self->task.robust_list,
			    sizeof(struct robust_list_head));
			promotion_of(self)->has_robust_list = true;
		}
	}
	request->real_id = shared_lock_id(self);
	return 0;
}

long shared_lock_prepare(struct thread *self)
{
	const struct lock_request *request = POINTER_ARG(self, 1);
	const uint32_t *word = (const uint32_t *)&request->mutex->__data.__lock;

	/* The main thread's id is real, and the first kernel thread has its list. */
	if (self == main_thread || !mapping_is_shared(word) ||
	    (user_load32(word) & FUTEX_TID_MASK) == LOAD(&self->id, relaxed))
		return 0;
	/* Only a promotion parks. */
	return shared_lock_id(self) ? find_identity(self) :
				      thread_call_blocking(self, find_identity);
}
