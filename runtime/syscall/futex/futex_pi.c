/* futex_pi.c - the priority-inheriting futexes' protocol: the word holds the owner's id, and
 * unlocking hands it to the first waiter. */
#include "sched/kernel/ids.h"
#include "syscall/calls.h"
#include "syscall/futex/futex.h"

enum { ACQUIRED, CONTENDED };

static uint32_t id_of(struct futex_waiter *waiter)
{
	return LOAD(&CONTAINER_OF(waiter, struct thread, futex)->id, relaxed);
}

/* Takes the lock for `id`, or marks it as having waiters. */
static long acquire_or_mark(struct futex_part *part, uint32_t *word, uint32_t id)
{
	struct futex_waiter *first = futex_next(part, word, NULL);

	if (first && first->kind != FUTEX_KIND_LOCK)
		return -EINVAL;
	for (;;) {
		long value = user_load32(word);
		uint32_t owner = value & FUTEX_TID_MASK;
		bool is_free = !owner && !first;

		if (value < 0 || owner == id)
			return value < 0 ? value : -EDEADLK;
		long seen = user_compare_exchange32(word, value,
						    is_free ? (value & FUTEX_OWNER_DIED) | id :
							      value | FUTEX_WAITERS);

		if (seen < 0)
			return seen;
		if (seen == value && is_free)
			return ACQUIRED;
		if (seen == value && (first || thread_find((pid_t)owner)))
			return CONTENDED;
		/* An owner releases its robust locks before its id, so look at the word once more.
		 */
		if (seen == value && user_load32(word) == (value | FUTEX_WAITERS))
			return -ESRCH;
	}
}

long futex_lock_pi(struct thread *self, uint32_t *word, bool only_try)
{
	struct futex_part *part = futex_lock(word);
	long result = acquire_or_mark(part, word, LOAD(&self->id, relaxed));

	if (result == CONTENDED && !only_try) {
		self->futex.kind = FUTEX_KIND_LOCK;
		futex_enqueue_self(part, self, word);
	}
	futex_unlock(part);
	if (result != CONTENDED)
		return result;
	return only_try ? -EAGAIN : futex_keep_waiting(self);
}

static long hand_over(struct futex_part *part, uint32_t *word, uint32_t kept_flags)
{
	struct futex_waiter *first = futex_next(part, word, NULL);

	if (first && first->kind != FUTEX_KIND_LOCK)
		return -EINVAL;
	if (!first)
		return kept_flags ? 0 : user_store32(word, 0);
	if (user_store32(word, id_of(first) | FUTEX_WAITERS | kept_flags))
		return -EFAULT;
	futex_release_waiter(part, first);
	return 0;
}

long futex_unlock_pi(struct thread *self, uint32_t *word)
{
	struct futex_part *part = futex_lock(word);
	long result = user_load32(word);

	if (result >= 0 && (result & FUTEX_TID_MASK) != LOAD(&self->id, relaxed))
		result = -EPERM;
	if (result >= 0)
		result = hand_over(part, word, 0);
	futex_unlock(part);
	return result;
}

void futex_pi_owner_died(uint32_t *word)
{
	struct futex_part *part = futex_lock(word);

	if (!(user_load32(word) & FUTEX_TID_MASK))
		hand_over(part, word, FUTEX_OWNER_DIED);
	futex_unlock(part);
}

long futex_requeue_pi(struct futex_part *parts[2], uint32_t *from, uint32_t *to, int most_moved)
{
	long done = 0;

	for (struct futex_waiter *waiter;
	     done <= most_moved && (waiter = futex_next(parts[0], from, NULL)); done++) {
		if (waiter->kind != FUTEX_KIND_TO_REQUEUE ||
		    POINTER_ARG(CONTAINER_OF(waiter, struct thread, futex), 4) != to)
			return -EINVAL;
		long result = acquire_or_mark(parts[1], to, id_of(waiter));

		if (result < 0)
			return result;
		if (result == ACQUIRED) {
			futex_release_waiter(parts[0], waiter);
			continue;
		}
		futex_dequeue(parts[0], waiter);
		waiter->kind = FUTEX_KIND_LOCK;
		futex_enqueue(parts[1], waiter, to);
	}
	return done;
}
