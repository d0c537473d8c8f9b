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

/* A head has three words of this size: the first entry, the locks' offset, and a pending entry. */
static inline void release_all(struct thread *self, uintptr_t head, size_t size)
{
	uintptr_t entry = 0, offset = 0, pending = 0, next = 0;
	char words[sizeof(struct robust_list_head)];

	if (!head || user_copy(words, (const void *)head, 3 * size))
		return;
	memcpy(&entry, words, size);
	memcpy(&offset, words + size, size);
	memcpy(&pending, words + 2 * size, size);
	long distance = size == sizeof(int32_t) ? (int32_t)offset : (long)offset;

	for (unsigned i = 0; i < ROBUST_LIST_LIMIT && entry != head; i++) {
		if (user_copy(&next, (const void *)(entry & ~(uintptr_t)ENTRY_IS_PI), size))
			return;
		if (entry != pending)
			release(self, entry, distance, false);
		entry = next;
	}
	if (pending)
		release(self, pending, distance, true);
}

static long give_list_to_kernel(void *list)
{
	return sys(SYS_set_robust_list, list, sizeof(struct robust_list_head));
}

void robust_list_release(struct thread *self)
{
	const struct thread_extras *extras = LOAD(&self->extras, acquire);

	stand_in_thread_exits(self);
	release_all(self, (uintptr_t)self->task.robust_list, sizeof(void *));
	if (unlikely(extras))
		release_all(self, extras->robust_list_32, sizeof(uint32_t));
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
