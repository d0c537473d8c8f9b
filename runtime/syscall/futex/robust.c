/* robust.c - the list of locks that a thread holds, which are marked when it dies. */
#include "sched/kernel/ids.h"
#include "sched/kernel/promote.h"
#include "sched/kernel/roster.h"
#include "syscall/futex/calls.h"
#include "syscall/futex/futex.h"
#include "syscall/futex/shared_locks.h"

enum { ENTRY_IS_PI = 1 };

static bool is_owner(struct thread *self, long value)
{
	pid_t owner = (pid_t)(value & FUTEX_TID_MASK);

	return value > 0 && owner &&
	       (owner == LOAD(&self->id, relaxed) || owner == shared_lock_id());
}

static void release(struct thread *self, uintptr_t entry, long offset, bool in_progress)
{
	uint32_t *word = (uint32_t *)((entry & ~(uintptr_t)ENTRY_IS_PI) + offset);
	long value, seen = (uintptr_t)word % sizeof(*word) ? -EINVAL : user_load32(word);

	/* It may have died between unlocking and waking. */
	if (in_progress && !(entry & ENTRY_IS_PI) && seen >= 0 && !(seen & FUTEX_TID_MASK))
		futex_wake(word, 1, FUTEX_BITSET_MATCH_ANY, true);
	do {
		value = seen;
		if (!is_owner(self, value))
			return;
		seen = user_compare_exchange32(word, value,
					       (value & FUTEX_WAITERS) | FUTEX_OWNER_DIED);
	} while (seen != value);
	if (entry & ENTRY_IS_PI)
		futex_pi_owner_died(word, 0);
	else if (value & FUTEX_WAITERS)
		futex_wake(word, 1, FUTEX_BITSET_MATCH_ANY, true);
}

static void release_all(struct thread *self)
{
	struct robust_list_head head;

	if (!self->task.robust_list || USER_READ(&head, self->task.robust_list))
		return;
	uintptr_t entry = (uintptr_t)head.list.next, pending = (uintptr_t)head.list_op_pending,
		  next;

	for (unsigned i = 0; i < ROBUST_LIST_LIMIT && entry != (uintptr_t)self->task.robust_list;
	     i++) {
		if (USER_READ(&next, entry & ~(uintptr_t)ENTRY_IS_PI))
			return;
		if (entry != pending)
			release(self, entry, head.futex_offset, false);
		entry = next;
	}
	if (pending)
		release(self, pending, head.futex_offset, true);
}

static long give_list_to_kernel(void *list)
{
	return sys(SYS_set_robust_list, list, sizeof(struct robust_list_head));
}

void robust_list_release(struct thread *self)
{
	stand_in_thread_exits(self);
	release_all(self);
	/* The process may be killed until here, and the list gone when the kernel thread ends. */
	if (shared_lock_id())
		give_list_to_kernel(NULL);
}

long call_set_robust_list(struct thread *self)
{
	if (ARG(self, 1) != sizeof(struct robust_list_head))
		return -EINVAL;
	self->task.robust_list = POINTER_ARG(self, 0);
	if (self == main_thread)
		kthread_run_on(promote_leader(), give_list_to_kernel, self->task.robust_list);
	else if (shared_lock_id())
		give_list_to_kernel(self->task.robust_list);
	return 0;
}

long call_get_robust_list(struct thread *self)
{
	const size_t size = sizeof(struct robust_list_head);
	pid_t id = INT_ARG(self, 0);

	if (id && !id_is_virtual(id))
		return call_directly(self);
	struct thread *t = id ? thread_find(id) : self;

	if (!t)
		return -ESRCH;
	void *list = t->task.robust_list;

	return USER_WRITE(ARG(self, 2), &size) ? -EFAULT : USER_WRITE(ARG(self, 1), &list);
}
