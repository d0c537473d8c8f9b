/* robust.c - the list of locks that a thread holds, which are marked when it dies. */
#include "sched/ids.h"
#include "syscall/calls.h"
#include "syscall/futex.h"

enum { ENTRY_IS_PI = 1 };

static void release(uintptr_t entry, long offset, pid_t id, bool in_progress)
{
	uint32_t *word = (uint32_t *)((entry & ~(uintptr_t)ENTRY_IS_PI) + offset);
	long value, seen = (uintptr_t)word % sizeof(*word) ? -EINVAL : user_load32(word);

	/* It may have died between unlocking and waking. */
	if (in_progress && !(entry & ENTRY_IS_PI) && seen >= 0 && !(seen & FUTEX_TID_MASK))
		futex_wake(word, 1, FUTEX_BITSET_MATCH_ANY, true);
	do {
		value = seen;
		if (value < 0 || (value & FUTEX_TID_MASK) != id)
			return;
		seen = user_compare_exchange32(word, value,
					       (value & FUTEX_WAITERS) | FUTEX_OWNER_DIED);
	} while (seen != value);
	if (entry & ENTRY_IS_PI)
		futex_pi_owner_died(word);
	else if (value & FUTEX_WAITERS)
		futex_wake(word, 1, FUTEX_BITSET_MATCH_ANY, true);
}

void robust_list_release(struct thread *self, pid_t id)
{
	struct robust_list_head head;

	if (!self->robust_list || USER_READ(&head, self->robust_list))
		return;
	uintptr_t entry = (uintptr_t)head.list.next, pending = (uintptr_t)head.list_op_pending,
		  next;

	for (unsigned i = 0; i < ROBUST_LIST_LIMIT && entry != (uintptr_t)self->robust_list; i++) {
		if (USER_READ(&next, entry & ~(uintptr_t)ENTRY_IS_PI))
			return;
		if (entry != pending)
			release(entry, head.futex_offset, id, false);
		entry = next;
	}
	if (pending)
		release(pending, head.futex_offset, id, true);
}

long call_set_robust_list(struct thread *self)
{
	if (ARG(self, 1) != sizeof(struct robust_list_head))
		return -EINVAL;
	self->robust_list = POINTER_ARG(self, 0);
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
	void *list = t->robust_list;

	return USER_WRITE(ARG(self, 2), &size) ? -EFAULT : USER_WRITE(ARG(self, 1), &list);
}
