/* futex_pi.c - the priority-inheriting futexes' protocol: the word holds the owner's id, and
 * unlocking hands it to the first waiter. */
#include "sched/kernel/ids.h"
#include "sched/kernel/promote.h"
#include "syscall/calls.h"
#include "syscall/futex/futex.h"
#include "syscall/futex/shared_locks.h"

#define RETRY_SPAN MILLISECOND

enum { ACQUIRED, CONTENDED };
enum { LONGEST_CYCLE = 128 };

static uint32_t id_of(struct futex_waiter *waiter)
{
	return LOAD(&CONTAINER_OF(waiter, struct thread, futex)->id, relaxed);
}

static pid_t owner_of(const uint32_t *word)
{
	long value = user_load32(word);

	return value < 0 ? 0 : (pid_t)(value & FUTEX_TID_MASK);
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
		/* An owner releases its robust locks before its id, so look once more. */
		if (seen == value && user_load32(word) == (value | FUTEX_WAITERS))
			return -ESRCH;
	}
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
	if (futex_next(part, word, first))
		FETCH(add, &first->awaited_locks, 1, relaxed);
	futex_release_waiter(part, first);
	return 0;
}

/* After the waiter is enqueued. Either the owner sees it on exit, or it sees the owner gone. */
static void tell_owner(struct futex_part *part, uint32_t *word, struct futex_waiter *waiter)
{
	pid_t id = owner_of(word);
	struct thread *owner = thread_find(id);

	if (!id || futex_next(part, word, NULL) != waiter)
		return;
	if (owner)
		FETCH(add, &owner->futex.awaited_locks, 1, seq_cst);
	if (!owner || LOAD(&owner->id, seq_cst) != id)
		hand_over(part, word, FUTEX_OWNER_DIED);
}

static uint32_t *lock_awaited_by(struct thread *t)
{
	uint32_t *word = LOAD(&t->futex.word, acquire);

	return t->futex.kind == FUTEX_KIND_LOCK ? word : NULL;
}

/* Does the word's owner wait for `self`, through other such locks? A thread that does cannot
 * unlock, so each link holds if it is seen again on the way back. */
static bool leads_to(struct thread *self, const uint32_t *word, int most_links)
{
	pid_t id = owner_of(word);
	struct thread *owner = thread_find(id);

	if (!owner || owner == self)
		return owner;
	const uint32_t *next = lock_awaited_by(owner);

	return next && most_links && leads_to(self, next, most_links - 1) &&
	       lock_awaited_by(owner) == next && owner_of(next) != id && owner_of(word) == id;
}

long futex_lock_pi(struct thread *self, uint32_t *word, bool only_try)
{
	struct futex_part *part = futex_lock(word);
	long result = acquire_or_mark(part, word, LOAD(&self->id, relaxed));

	if (result == CONTENDED && !only_try) {
		self->futex.kind = FUTEX_KIND_LOCK;
		futex_enqueue_self(part, self, word);
		tell_owner(part, word, &self->futex);
	}
	futex_unlock(part);
	if (result != CONTENDED || only_try)
		return result == CONTENDED ? -EAGAIN : result;
	/* Of two threads that close a cycle at once, one sees the other. */
	atomic_thread_fence(memory_order_seq_cst);
	return leads_to(self, word, LONGEST_CYCLE) ? futex_end_wait(self, -EDEADLK) :
						     futex_keep_waiting(self);
}

long futex_unlock_pi(struct thread *self, uint32_t *word)
{
	stand_in_note_unlock(word);
	struct futex_part *part = futex_lock(word);
	long result = user_load32(word);

	if (result >= 0 && (result & FUTEX_TID_MASK) != LOAD(&self->id, relaxed))
		result = -EPERM;
	if (result >= 0 && futex_next(part, word, NULL))
		FETCH(sub, &self->futex.awaited_locks, 1, relaxed);
	if (result >= 0)
		result = hand_over(part, word, 0);
	futex_unlock(part);
	return result;
}

void futex_pi_owner_died(uint32_t *word, pid_t left_in_word)
{
	struct futex_part *part = futex_lock(word);

	if (owner_of(word) == left_in_word)
		hand_over(part, word, FUTEX_OWNER_DIED);
	futex_unlock(part);
}

static bool hand_over_if_left(struct thread *t, void *id)
{
	uint32_t *word = lock_awaited_by(t);

	if (word)
		futex_pi_owner_died(word, *(pid_t *)id);
	return false;
}

void futex_pi_thread_exits(struct thread *self, pid_t id)
{
	/* Pairs with tell_owner(). */
	if (unlikely(EXCHANGE(&self->futex.awaited_locks, 0, seq_cst)))
		thread_search(hand_over_if_left, &id);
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
		tell_owner(parts[1], to, waiter);
	}
	return done;
}

static long call_in_kernel(struct thread *self)
{
	long result = call_promoted(self, COUNT_PROMOTED_LOCK);

	/* These start again whatever the handler's flags. glibc would take EINTR for success. */
	return result == -ERESTARTSYS ? -ERESTARTNOINTR : result;
}

static bool has_virtual_owner(long value)
{
	return value > 0 && (value & FUTEX_TID_MASK) >= FIRST_VIRTUAL_ID &&
	       (value & FUTEX_TID_MASK) < ID_LIMIT;
}

/* Returns CONTENDED if the kernel cannot wait for this owner, or on this thread's behalf. */
static long try_shared(struct thread *self, uint32_t *word)
{
	uint32_t id = LOAD(&self->id, relaxed);
	long value = user_load32(word), result;

	if (value < 0 || (value & FUTEX_TID_MASK) == id)
		return value < 0 ? value : -EDEADLK;
	if (has_virtual_owner(value))
		return CONTENDED;
	if (!thread_promote(self, COUNT_PROMOTED_LOCK)) {
		result = call_in_kernel(self);
		/* A virtual owner may have come, and even gone again, since the look above. */
		long now = result == -ESRCH ? user_load32(word) : 0;

		return result == -ESRCH && (now ^ value) & FUTEX_TID_MASK ? CONTENDED : result;
	}
	return !(value & ~FUTEX_OWNER_DIED) &&
			       user_compare_exchange32(word, value, value | id) == value ?
		       ACQUIRED :
		       CONTENDED;
}

static long lock_shared(struct thread *self, uint32_t *word, bool only_try)
{
	const int64_t deadline = only_try ? NEVER : self->deadline;
	const clockid_t clock = self->wait_clock;
	long result;

	while ((result = try_shared(self, word)) == CONTENDED) {
		if (only_try)
			return -EAGAIN;
		if (clock_read(clock) >= deadline)
			return -ETIMEDOUT;
		wait_begin(self, WAIT_FUTEX, CLOCK_MONOTONIC, clock_now() + RETRY_SPAN);
		if (wait_park(self) == -EINTR)
			return -ERESTARTNOINTR;
	}
	return result;
}

/* A lock of the program's own may hold a virtual id, which the kernel cannot look up. */
long futex_pi_shared(struct thread *self, int command)
{
	uint32_t *word = POINTER_ARG(self, 0);

	if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2 || command == FUTEX_TRYLOCK_PI)
		return lock_shared(self, word, command == FUTEX_TRYLOCK_PI);
	long value = command == FUTEX_UNLOCK_PI ? user_load32(word) : 0;

	if (!has_virtual_owner(value))
		return call_in_kernel(self);
	return (value & FUTEX_TID_MASK) == LOAD(&self->id, relaxed) ? user_store32(word, 0) :
								      -EPERM;
}
