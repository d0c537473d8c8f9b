/* futex2.c - futex_waitv, and the newer calls for one futex. They share futex.c's table. */
#include "base/memory.h"
#include "syscall/futex/calls.h"
#include "syscall/futex/futex.h"
#include "syscall/timeout.h"

enum { KNOWN_FLAGS = FUTEX_32 | FUTEX_PRIVATE_FLAG };

struct vector_wait {
	struct thread *thread;
	/* Words in shared memory are awaited in the kernel, with a bell that stands for the rest.
	 */
	_Atomic uint32_t bell;
	size_t count, in_kernel;
	struct futex_waitv asked[FUTEX_WAITV_MAX], for_kernel[FUTEX_WAITV_MAX];
	uint8_t kernel_index[FUTEX_WAITV_MAX];
	struct vector_waiter {
		struct futex_waiter waiter;
		struct vector_wait *wait; /* NULL unless it was enqueued */
	} waiters[FUTEX_WAITV_MAX];
};

/* A kernel that has the call rejects these arguments. */
static bool kernel_has_call(struct thread *self)
{
	static _Atomic uint64_t known;
	uint64_t bit = 1UL << self->call % 64;

	if (!(LOAD(&known, relaxed) & bit) && sys(self->call) == -EINVAL)
		FETCH(or, &known, bit, relaxed);
	return LOAD(&known, relaxed) & bit;
}

static long check_word(uint64_t address, uint64_t value, unsigned flags)
{
	bool valid = (flags | FUTEX_PRIVATE_FLAG) == KNOWN_FLAGS && value <= UINT32_MAX &&
		     address % sizeof(uint32_t) == 0;

	return valid ? 0 : -EINVAL;
}

static bool is_shared(uint64_t address, unsigned flags)
{
	return !(flags & FUTEX_PRIVATE_FLAG) && mapping_is_shared((void *)address);
}

static long read_words(struct futex_waitv *words, const void *address, size_t count)
{
	long result = user_copy(words, address, count * sizeof(*words));

	for (size_t i = 0; i < count && !result; i++)
		result = words[i].__reserved ?
				 -EINVAL :
				 check_word(words[i].uaddr, words[i].val, words[i].flags);
	return result;
}

static long begin_wait(struct thread *self, const struct timespec *timeout, clockid_t clock)
{
	int64_t deadline = NEVER;

	if (timeout && clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME)
		return -EINVAL;
	long result = timeout ? time_from_user(timeout, &deadline) : 0;

	wait_begin(self, WAIT_FUTEX, timeout ? clock : CLOCK_MONOTONIC, deadline);
	return result;
}

void futex_release_one_of_many(struct futex_waiter *waiter)
{
	struct vector_wait *wait = CONTAINER_OF(waiter, struct vector_waiter, waiter)->wait;
	struct thread *t = wait->thread;

	STORE(&wait->bell, 1, seq_cst);
	if (wait->in_kernel)
		sys_futex_wake(&wait->bell);
	/* The wait may be freed after this. Release pairs with the acquire in futex_withdraw(). */
	STORE(&waiter->word, NULL, release);
	thread_wake(t);
}

static long enqueue(struct vector_wait *wait, size_t index)
{
	struct vector_waiter *entry = &wait->waiters[index];
	uint32_t *word = (uint32_t *)wait->asked[index].uaddr;
	struct futex_part *part = futex_lock(word);
	long value = user_load32(word);
	bool matches = value == (long)wait->asked[index].val;

	if (matches) {
		entry->wait = wait;
		entry->waiter.bitset = FUTEX_BITSET_MATCH_ANY;
		entry->waiter.kind = FUTEX_KIND_ONE_OF_MANY;
		futex_enqueue(part, &entry->waiter, word);
	}
	futex_unlock(part);
	return matches ? 0 : value < 0 ? value : -EAGAIN;
}

static long wait_in_kernel(struct thread *self, struct vector_wait *wait)
{
	size_t count = wait->in_kernel;

	if (count < wait->count)
		wait->for_kernel[count++] = (struct futex_waitv){ .uaddr = (uintptr_t)&wait->bell,
								  .flags = KNOWN_FLAGS };
	const long args[6] = { (long)wait->for_kernel, (long)count, 0, ARG(self, 3), ARG(self, 4) };
	long result = pool_syscall(self, SYS_futex_waitv, args);

	return result < 0 ? result : wait->kernel_index[result];
}

static long wait_for_any(struct thread *self, struct vector_wait *wait)
{
	long result = 0;

	for (size_t i = 0; i < wait->count; i++) {
		if (is_shared(wait->asked[i].uaddr, wait->asked[i].flags)) {
			wait->kernel_index[wait->in_kernel] = i;
			wait->for_kernel[wait->in_kernel++] = wait->asked[i];
		}
	}
	for (size_t i = 0, shared = 0; i < wait->count && !result; i++) {
		if (shared < wait->in_kernel && wait->kernel_index[shared] == i)
			shared++;
		else
			result = enqueue(wait, i);
	}
	if (!result && wait->in_kernel)
		result = wait_in_kernel(self, wait);
	while (!result && !wait->in_kernel && !LOAD(&wait->bell, seq_cst))
		result = wait_park(self);
	for (size_t i = 0; i < wait->count; i++)
		if (wait->waiters[i].wait && !futex_withdraw(&wait->waiters[i].waiter))
			result = (long)i;
	return result == -EINTR ? -ERESTARTSYS : result;
}

long call_futex_waitv(struct thread *self)
{
	unsigned count = ARG(self, 1);

	if (!kernel_has_call(self) || INT_ARG(self, 2) || !count || count > FUTEX_WAITV_MAX ||
	    !ARG(self, 0))
		return call_directly(self);
	long result = begin_wait(self, POINTER_ARG(self, 3), INT_ARG(self, 4));
	struct vector_wait *wait = result ? NULL : memory_alloc(sizeof(*wait));

	if (!wait)
		return result ? result : -ENOMEM;
	wait->thread = self;
	wait->count = count;
	result = read_words(wait->asked, POINTER_ARG(self, 0), count);
	if (!result)
		result = wait_for_any(self, wait);
	memory_free(wait, sizeof(*wait));
	return result;
}

long call_futex_wake(struct thread *self)
{
	if (!kernel_has_call(self))
		return call_directly(self);
	if (!ARG(self, 1) || check_word(ARG(self, 0), ARG(self, 1), ARG(self, 3)))
		return -EINVAL;
	if (!INT_ARG(self, 2))
		return 0;
	return futex_wake(POINTER_ARG(self, 0), INT_ARG(self, 2), ARG(self, 1),
			  !(ARG(self, 3) & FUTEX_PRIVATE_FLAG));
}

long call_futex_wait(struct thread *self)
{
	if (!kernel_has_call(self))
		return call_directly(self);
	if (!ARG(self, 2) || check_word(ARG(self, 0), ARG(self, 1) | ARG(self, 2), ARG(self, 3)))
		return -EINVAL;
	if (is_shared(ARG(self, 0), ARG(self, 3)))
		return thread_call_blocking(self, call_on_pool);
	long result = begin_wait(self, POINTER_ARG(self, 4), INT_ARG(self, 5));

	return result ? result :
			futex_wait(self, POINTER_ARG(self, 0), ARG(self, 1), ARG(self, 2),
				   FUTEX_KIND_PLAIN);
}

long call_futex_requeue(struct thread *self)
{
	struct futex_waitv words[2];

	if (!kernel_has_call(self) || INT_ARG(self, 1) || !ARG(self, 0))
		return call_directly(self);
	long result = read_words(words, POINTER_ARG(self, 0), ARRAY_SIZE(words));

	if (result)
		return result;
	if (is_shared(words[0].uaddr, words[0].flags) || is_shared(words[1].uaddr, words[1].flags))
		return call_directly(self);
	return futex_requeue((uint32_t *)words[0].uaddr, (uint32_t *)words[1].uaddr,
			     INT_ARG(self, 2), INT_ARG(self, 3), (long)words[0].val, false);
}
