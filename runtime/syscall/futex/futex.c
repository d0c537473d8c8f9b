#include "syscall/futex/futex.h"

#include "sched/ids.h"
#include "syscall/futex/calls.h"
#include "syscall/timeout.h"

static struct thread *thread_of(struct futex_waiter *waiter)
{
	return CONTAINER_OF(waiter, struct thread, futex);
}

static bool is_plain(const struct futex_waiter *waiter)
{
	return waiter->kind == FUTEX_KIND_PLAIN || waiter->kind == FUTEX_KIND_ONE_OF_MANY;
}

void futex_release_waiter(struct futex_part *part, struct futex_waiter *waiter)
{
	futex_dequeue(part, waiter);
	if (unlikely(waiter->kind == FUTEX_KIND_ONE_OF_MANY)) {
		futex_release_one_of_many(waiter);
		return;
	}
	/* Release pairs with the acquire in futex_keep_waiting(). */
	STORE(&waiter->word, NULL, release);
	thread_wake(thread_of(waiter));
}

static long wake_locked(struct futex_part *part, uint32_t *word, int most, uint32_t bitset)
{
	long woken = 0;

	for (struct futex_waiter *waiter = futex_next(part, word, NULL), *next; waiter;
	     waiter = next) {
		bool matches = waiter->bitset & bitset;

		if (!is_plain(waiter))
			return -EINVAL;
		woken += matches;
		/* Like the kernel, this wakes one even if asked for none. */
		next = matches && woken >= most ? NULL : futex_next(part, word, waiter);
		if (matches)
			futex_release_waiter(part, waiter);
	}
	return woken;
}

long futex_wake(uint32_t *word, int most, uint32_t bitset, bool shared)
{
	struct futex_part *part = futex_lock(word);
	long woken = wake_locked(part, word, most, bitset);

	futex_unlock(part);
	if (shared && !woken && user_load32(word) < 0) /* the kernel needs the page for a key */
		return -EFAULT;
	if (shared && (!woken || (woken > 0 && woken < most)) && mapping_is_shared(word)) {
		long more = sys(SYS_futex, word, FUTEX_WAKE_BITSET, most - woken, 0, 0, bitset);

		woken = more < 0 && !woken ? more : woken + MAX(more, 0);
	}
	return woken;
}

long futex_keep_waiting(struct thread *self)
{
	if (!LOAD(&self->futex.word, acquire))
		return 0;
	long over = wait_check(self);

	if (likely(!over))
		return step_then(self, STEP_PARK, futex_keep_waiting);
	if (!futex_withdraw(&self->futex))
		return 0;
	if (over != -EINTR)
		return over;
	if (self->futex.kind == FUTEX_KIND_PLAIN) /* the newer calls restart even with a timeout */
		return self->deadline == NEVER || self->call != SYS_futex ? -ERESTARTSYS : -EINTR;
	bool was_moved = self->futex.kind == FUTEX_KIND_LOCK &&
			 (ARG(self, 1) & FUTEX_CMD_MASK) == FUTEX_WAIT_REQUEUE_PI;

	return was_moved ? -EAGAIN : -ERESTARTNOINTR;
}

long futex_wait(struct thread *self, uint32_t *word, uint32_t expected, uint32_t bitset,
		enum futex_kind kind)
{
	struct futex_part *part = futex_lock(word);
	long value = user_load32(word);

	if (value != expected) {
		futex_unlock(part);
		return value < 0 ? value : -EAGAIN;
	}
	self->futex.bitset = bitset;
	self->futex.kind = kind;
	futex_enqueue_self(part, self, word);
	futex_unlock(part);
	return futex_keep_waiting(self);
}

static long requeue_locked(struct futex_part *parts[2], uint32_t *from, uint32_t *to,
			   int most_woken, int most_moved)
{
	long done = 0;

	if (most_woken)
		done = wake_locked(parts[0], from, most_woken, FUTEX_BITSET_MATCH_ANY);
	struct futex_waiter *waiter = NULL;

	for (int moved = 0; done >= 0 && moved < most_moved; moved++, done++) {
		waiter = futex_next(parts[0], from, from == to ? waiter : NULL);
		if (!waiter)
			break;
		if (!is_plain(waiter))
			return -EINVAL;
		if (from != to) {
			futex_dequeue(parts[0], waiter);
			futex_enqueue(parts[1], waiter, to);
		}
	}
	return done;
}

long futex_requeue(uint32_t *from, uint32_t *to, int most_woken, int most_moved, long expected,
		   bool to_lock)
{
	struct futex_part *parts[2];

	if (most_woken < 0 || most_moved < 0 || (to_lock && (from == to || most_woken != 1)))
		return -EINVAL;
	futex_lock_pair(from, to, parts);
	long result = expected < 0 ? 0 : user_load32(from);

	if (expected >= 0 && result != expected)
		result = result < 0 ? result : -EAGAIN;
	else if (to_lock)
		result = futex_requeue_pi(parts, from, to, most_moved);
	else
		result = requeue_locked(parts, from, to, most_woken, most_moved);
	futex_unlock_pair(parts);
	return result;
}

/* Carries out FUTEX_WAKE_OP's encoded operation. Returns whether its comparison holds. */
static long operate(uint32_t *word, uint32_t encoded)
{
	unsigned operation = encoded >> 28 & 7, comparison = encoded >> 24 & 15;
	int32_t operand = (int32_t)(encoded << 8) >> 20, against = (int32_t)(encoded << 20) >> 20;
	long old, seen = user_load32(word);

	if (encoded >> 28 & FUTEX_OP_OPARG_SHIFT)
		operand = (int32_t)(1U << (operand & 31));
	if (operation > FUTEX_OP_XOR)
		return -ENOSYS;
	do {
		uint32_t was = old = seen, by = operand;
		const uint32_t results[] = { by, was + by, was | by, was & ~by, was ^ by };

		if (old < 0)
			return old;
		seen = user_compare_exchange32(word, was, results[operation]);
	} while (seen != old);
	int32_t was = (int32_t)old;
	const bool holds[] = { was == against, was != against,	(was < against),
			       was <= against, (was > against), was >= against };

	return comparison < ARRAY_SIZE(holds) ? holds[comparison] : -ENOSYS;
}

static long wake_and_operate(struct thread *self)
{
	uint32_t *first = POINTER_ARG(self, 0), *second = POINTER_ARG(self, 4);
	struct futex_part *parts[2];

	futex_lock_pair(first, second, parts);
	long holds = operate(second, ARG(self, 5)), woken = holds;

	if (holds >= 0)
		woken = wake_locked(parts[0], first, INT_ARG(self, 2), FUTEX_BITSET_MATCH_ANY);
	if (holds > 0 && woken >= 0) {
		long more = wake_locked(parts[1], second, INT_ARG(self, 3), FUTEX_BITSET_MATCH_ANY);

		woken = more < 0 ? more : woken + more;
	}
	futex_unlock_pair(parts);
	return woken;
}

static bool takes_timeout(int command)
{
	return command == FUTEX_WAIT_BITSET || command == FUTEX_WAIT || command == FUTEX_LOCK_PI ||
	       command == FUTEX_LOCK_PI2 || command == FUTEX_WAIT_REQUEUE_PI;
}

static bool takes_second_word(int command)
{
	return command == FUTEX_REQUEUE || command == FUTEX_CMP_REQUEUE ||
	       command == FUTEX_WAKE_OP || command == FUTEX_WAIT_REQUEUE_PI ||
	       command == FUTEX_CMP_REQUEUE_PI;
}

static long begin_wait(struct thread *self, int command)
{
	bool wall_clock = ARG(self, 1) & FUTEX_CLOCK_REALTIME || command == FUTEX_LOCK_PI;
	int64_t deadline = NEVER;
	long result = ARG(self, 3) ? time_from_user(POINTER_ARG(self, 3), &deadline) : 0;

	wait_begin(self, WAIT_FUTEX, wall_clock ? CLOCK_REALTIME : CLOCK_MONOTONIC,
		   command == FUTEX_WAIT ? deadline_after(deadline) : deadline);
	return result;
}

static bool is_clear_id_word(const uint32_t *word, pid_t id)
{
	struct thread *t = thread_find(id);

	return t && t->clear_id_at == word;
}

static bool needs_kernel(struct thread *self, int command)
{
	if (ARG(self, 1) & FUTEX_PRIVATE_FLAG || command == FUTEX_WAKE ||
	    command == FUTEX_WAKE_BITSET)
		return false;
	if (takes_timeout(command) && is_clear_id_word(POINTER_ARG(self, 0), INT_ARG(self, 2)))
		return false;
	return mapping_is_shared(POINTER_ARG(self, 0)) ||
	       (takes_second_word(command) && mapping_is_shared(POINTER_ARG(self, 4)));
}

static long call_in_kernel(struct thread *self)
{
	int command = INT_ARG(self, 1) & FUTEX_CMD_MASK;

	if (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET)
		return call_on_pool(self);
	if (command == FUTEX_REQUEUE || command == FUTEX_CMP_REQUEUE || command == FUTEX_WAKE_OP)
		return call_directly(self);
	long result = call_promoted(self, COUNT_PROMOTED_LOCK);

	/* These start again whatever the handler's flags. glibc would take EINTR for success. */
	return result == -ERESTARTSYS ? -ERESTARTNOINTR : result;
}

static long perform(struct thread *self, int command)
{
	uint32_t *word = POINTER_ARG(self, 0), bitset = FUTEX_BITSET_MATCH_ANY;

	if (command == FUTEX_WAIT_BITSET || command == FUTEX_WAKE_BITSET)
		bitset = ARG(self, 5);
	if (!bitset)
		return -EINVAL;
	switch (command) {
	case FUTEX_WAIT:
	case FUTEX_WAIT_BITSET:
		return futex_wait(self, word, ARG(self, 2), bitset, FUTEX_KIND_PLAIN);
	case FUTEX_WAKE:
	case FUTEX_WAKE_BITSET:
		return futex_wake(word, INT_ARG(self, 2), bitset,
				  !(ARG(self, 1) & FUTEX_PRIVATE_FLAG));
	case FUTEX_WAKE_OP:
		return wake_and_operate(self);
	case FUTEX_LOCK_PI:
	case FUTEX_LOCK_PI2:
	case FUTEX_TRYLOCK_PI:
		return futex_lock_pi(self, word, command == FUTEX_TRYLOCK_PI);
	case FUTEX_UNLOCK_PI:
		return futex_unlock_pi(self, word);
	case FUTEX_WAIT_REQUEUE_PI:
		return word == POINTER_ARG(self, 4) ?
			       -EINVAL :
			       futex_wait(self, word, ARG(self, 2), bitset, FUTEX_KIND_TO_REQUEUE);
	default:
		return futex_requeue(word, POINTER_ARG(self, 4), INT_ARG(self, 2), INT_ARG(self, 3),
				     command == FUTEX_REQUEUE ? -1L : (uint32_t)ARG(self, 5),
				     command == FUTEX_CMP_REQUEUE_PI);
	}
}

HOT_PATH long call_futex(struct thread *self)
{
	int command = INT_ARG(self, 1) & FUTEX_CMD_MASK;
	long result = takes_timeout(command) ? begin_wait(self, command) : 0;

	if (unlikely(result))
		return result;
	if (unlikely((unsigned)command > FUTEX_LOCK_PI2 || command == FUTEX_FD))
		return -ENOSYS;
	if (ARG(self, 1) & FUTEX_CLOCK_REALTIME && command != FUTEX_WAIT_BITSET &&
	    command != FUTEX_WAIT_REQUEUE_PI && command != FUTEX_LOCK_PI2)
		return -ENOSYS;
	if (unlikely(ARG(self, 0) % sizeof(uint32_t) ||
		     (takes_second_word(command) && ARG(self, 4) % sizeof(uint32_t))))
		return -EINVAL;
	if (unlikely(takes_second_word(command)) && !(ARG(self, 1) & FUTEX_PRIVATE_FLAG) &&
	    (user_load32(POINTER_ARG(self, 0)) < 0 || user_load32(POINTER_ARG(self, 4)) < 0))
		return -EFAULT;
	if (unlikely(needs_kernel(self, command)))
		return thread_call_blocking(self, call_in_kernel);
	return perform(self, command);
}
