/* futex_pi.c - the priority-inheriting futexes' protocol: the word holds the owner's id, and
 * unlocking hands it to the first waiter. A word is claimed while it and its waiters change. */
#include "sched/kernel/ids.h"
#include "sched/kernel/promote.h"
#include "syscall/call/call.h"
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

/* A claimed word's first waiters. */
struct queue {
	struct futex_waiter *first;
	bool has_more;
	bool is_mixed; /* the first is of another kind, and may be gone */
};

static struct queue queue_of(const uint32_t *word, bool shared, enum futex_kind kind)
{
	struct futex_part *part = futex_lock(word);
	struct futex_waiter *first = futex_next_alike(part, word, shared, NULL);
	struct queue queue = { first, first && futex_next_alike(part, word, shared, first),
			       first && first->kind != kind };

	futex_unlock(part);
	return queue;
}

static void release_waiter(const uint32_t *word, struct futex_waiter *waiter)
{
	struct futex_part *part = futex_lock(word);

	wakes_defer();
	futex_release_waiter(part, waiter);
	futex_unlock(part);
	wakes_resume();
}

/* Takes the lock for `id`, or marks it as having waiters. */
static long acquire_or_mark(uint32_t *word, bool shared, uint32_t id)
{
	struct queue queue = queue_of(word, shared, FUTEX_KIND_LOCK);
	struct futex_waiter *first = queue.first;

	if (queue.is_mixed)
		return -EINVAL;
	for (;;) {
		long value = user_load32(word);
		uint32_t owner = value & FUTEX_TID_MASK;
		bool is_free = !owner && !first;

		if (value < 0 || owner == id)
			return value < 0 ? value : -EDEADLK;
		/* Before the mark, so that an owner who sees it and ends leaves the lock to us. */
		bool has_owner = first || thread_find((pid_t)owner);
		long seen = user_compare_exchange32(word, value,
						    is_free ? (value & FUTEX_OWNER_DIED) | id :
							      value | FUTEX_WAITERS);

		if (seen < 0)
			return seen;
		if (seen == value && is_free)
			return ACQUIRED;
		if (seen == value && has_owner)
			return CONTENDED;
		/* An owner releases its robust locks before its id, so look once more. */
		if (seen == value && user_load32(word) == (value | FUTEX_WAITERS))
			return -ESRCH;
	}
}

static long hand_over(uint32_t *word, bool shared, uint32_t kept_flags)
{
	struct queue queue = queue_of(word, shared, FUTEX_KIND_LOCK);
	struct futex_waiter *first = queue.first;

	if (queue.is_mixed)
		return -EINVAL;
	if (!first)
		return kept_flags ? 0 : user_store32(word, 0);
	if (user_store32(word, id_of(first) | FUTEX_WAITERS | kept_flags))
		return -EFAULT;
	if (queue.has_more)
		FETCH(add, &first->awaited_locks, 1, relaxed);
	release_waiter(word, first);
	return 0;
}

/* After the waiter is enqueued. Either the owner sees it on exit, or it sees the owner gone. */
static void tell_owner(uint32_t *word, struct futex_waiter *waiter)
{
	pid_t id = owner_of(word);
	struct thread *owner = thread_find(id);

	if (!id || queue_of(word, waiter->is_shared, FUTEX_KIND_LOCK).first != waiter)
		return;
	if (owner)
		FETCH(add, &owner->futex.awaited_locks, 1, seq_cst);
	if (!owner || LOAD(&owner->id, seq_cst) != id)
		hand_over(word, waiter->is_shared, FUTEX_OWNER_DIED);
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

struct thread *futex_last_owner(struct thread *self)
{
	struct thread *last = self, *next;
	const uint32_t *word;

	for (int links = 0; links < LONGEST_CYCLE && (word = lock_awaited_by(last)) &&
			    (next = thread_find(owner_of(word))) && next != last;
	     links++)
		last = next;
	return last;
}

static long keep_waiting(struct thread *self)
{
	return unlikely(lending_is_due(self)) ? thread_call_blocking(self, lending_wait) :
						futex_keep_waiting(self);
}

long futex_lock_pi(struct thread *self, uint32_t *word, bool only_try)
{
	const bool shared = !(ARG(self, 1) & FUTEX_PRIVATE_FLAG);
	struct futex_claim claim;

	futex_claim(&claim, word);
	long result = acquire_or_mark(word, shared, LOAD(&self->id, relaxed));

	if (result == CONTENDED && !only_try) {
		struct futex_part *part = futex_lock(word);

		self->futex.kind = FUTEX_KIND_LOCK;
		self->futex.is_shared = shared;
		futex_enqueue_self(part, self, word);
		futex_unlock(part);
		tell_owner(word, &self->futex);
	}
	futex_unclaim(&claim);
	if (result != CONTENDED || only_try)
		return result == CONTENDED ? -EAGAIN : result;
	/* Of two threads that close a cycle at once, one sees the other. */
	atomic_thread_fence(memory_order_seq_cst);
	if (leads_to(self, word, LONGEST_CYCLE))
		return futex_end_wait(self, -EDEADLK);
	lending_release();
	return keep_waiting(self);
}

long futex_unlock_pi(struct thread *self, uint32_t *word)
{
	const bool shared = !(ARG(self, 1) & FUTEX_PRIVATE_FLAG);
	struct futex_claim claim;

	stand_in_note_unlock(word);
	futex_claim(&claim, word);
	long result = user_load32(word);

	if (result >= 0 && (result & FUTEX_TID_MASK) != LOAD(&self->id, relaxed))
		result = -EPERM;
	if (result >= 0 && queue_of(word, shared, FUTEX_KIND_LOCK).first)
		FETCH(sub, &self->futex.awaited_locks, 1, relaxed);
	if (result >= 0)
		result = hand_over(word, shared, 0);
	futex_unclaim(&claim);
	lending_release();
	return result;
}

void futex_pi_owner_died(uint32_t *word, pid_t left_in_word)
{
	struct futex_claim claim;

	futex_claim(&claim, word);
	for (int shared = 0; shared <= 1 && owner_of(word) == left_in_word; shared++)
		hand_over(word, shared, FUTEX_OWNER_DIED);
	futex_unclaim(&claim);
	lending_release();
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

long futex_wait_for_requeue(struct thread *self, uint32_t *word)
{
	struct futex_claim claim;

	futex_claim(&claim, word);
	long result =
		futex_enqueue_if_equal(self, word, FUTEX_BITSET_MATCH_ANY, FUTEX_KIND_TO_REQUEUE);

	futex_unclaim(&claim);
	return result ? result : keep_waiting(self);
}

static void move_to_lock(struct futex_waiter *waiter, uint32_t *from, uint32_t *to)
{
	struct thread *t = CONTAINER_OF(waiter, struct thread, futex);
	struct futex_part *parts[2];

	futex_lock_pair(from, to, -1, parts);
	futex_dequeue(parts[0], waiter);
	waiter->kind = FUTEX_KIND_LOCK;
	futex_enqueue(parts[1], waiter, to);
	futex_unlock_pair(parts);
	tell_owner(to, waiter);
	if (promotion_of(t)) /* it may have a priority to lend */
		thread_wake_in_turn(t);
}

static long requeue_claimed(const struct requeue *request)
{
	long value = user_load32(request->from), done = 0;

	if (value != request->expected)
		return value < 0 ? value : -EAGAIN;
	for (; done <= request->most_moved; done++) {
		struct queue queue =
			queue_of(request->from, request->from_is_shared, FUTEX_KIND_TO_REQUEUE);

		if (!queue.first)
			break;
		if (queue.is_mixed ||
		    POINTER_ARG(CONTAINER_OF(queue.first, struct thread, futex), 4) != request->to)
			return -EINVAL;
		long result =
			acquire_or_mark(request->to, request->to_is_shared, id_of(queue.first));

		if (result < 0)
			return result;
		if (result == ACQUIRED)
			release_waiter(request->from, queue.first);
		else
			move_to_lock(queue.first, request->from, request->to);
	}
	return done;
}

long futex_requeue_pi(const struct requeue *request)
{
	struct futex_claim claims[2];

	futex_claim(&claims[0], MIN(request->from, request->to));
	futex_claim(&claims[1], MAX(request->from, request->to));
	long result = requeue_claimed(request);

	futex_unclaim(&claims[1]);
	futex_unclaim(&claims[0]);
	return result;
}

/* Only for glibc's locks is it known when the thread no longer needs its kernel thread. */
static bool is_pinned_for_lock(struct thread *self)
{
	struct tenant *tenant = &kthread_self()->tenant;

	return LOAD(&tenant->pins, relaxed) && tenant->lock == POINTER_ARG(self, 0);
}

static long call_in_kernel(struct thread *self)
{
	long result = is_pinned_for_lock(self) ? call_directly(self) :
						 call_promoted(self, COUNT_PROMOTED_LOCK);

	/* These start again whatever the handler's flags. glibc would take EINTR for success. */
	return result == -ERESTARTSYS ? -ERESTARTNOINTR : result;
}

static bool has_virtual_owner(long value)
{
	return value > 0 && (value & FUTEX_TID_MASK) >= FIRST_VIRTUAL_ID &&
	       (value & FUTEX_TID_MASK) < ID_LIMIT;
}

/* The kernel's ESRCH may have been about a virtual owner, which has since unlocked. So it is asked
 * about the present owner, on a word that nobody else can change. */
static bool has_dead_owner(const uint32_t *word)
{
	const pid_t owner = owner_of(word);
	uint32_t copy = owner;

	return owner && !has_virtual_owner(owner) &&
	       sys(SYS_futex, &copy, FUTEX_TRYLOCK_PI_PRIVATE) == -ESRCH && owner_of(word) == owner;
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
	if (is_pinned_for_lock(self) || !thread_promote(self, COUNT_PROMOTED_LOCK)) {
		if (stand_in_owns(word, owner_of(word)))
			return CONTENDED;
		result = call_in_kernel(self);
		return result == -ESRCH && !has_dead_owner(word) ? CONTENDED : result;
	}
	return !(value & ~FUTEX_OWNER_DIED) &&
			       user_compare_exchange32(word, value, value | id) == value ?
		       ACQUIRED :
		       CONTENDED;
}

static long lock_shared(struct thread *self, uint32_t *word, bool only_try)
{
	const int64_t deadline = only_try ? NEVER : self->wait.deadline;
	const clockid_t clock = self->wait.clock;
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
