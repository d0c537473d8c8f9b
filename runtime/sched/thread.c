#include "sched/thread.h"

#include "arch/vectors.h"
#include "base/memory.h"
#include "sched/home.h"

enum { RUNTIME_STACK_BYTES = 16 * KIB, STACK_COLOURS = 16, STACK_COLOUR_BYTES = 128 };

_Static_assert(sizeof(struct thread) <= 768, "a million of these must be cheap");

PER_ACTIVATION struct thread *main_thread;
PER_ACTIVATION _Atomic unsigned other_threads_alive;
PER_ACTIVATION_TABLE struct slab thread_records;
static PER_ACTIVATION_TABLE struct slab stacks;

void threads_init(void)
{
	thread_records.object_size = sizeof(struct thread);
	stacks.object_size = ALIGN_UP(RUNTIME_STACK_BYTES + vector_format.largest_size, PAGE_BYTES);
	stacks.reserves = true;
}

struct thread *thread_new(void)
{
	/* Address space for a stack is set aside now, while failing is still possible. */
	if (!slab_add_user(&stacks))
		return NULL;
	uint32_t number = slab_take(&thread_records, &kthread_self()->thread_cache);

	if (number == SLAB_NONE) {
		slab_remove_user(&stacks);
		return NULL;
	}
	struct thread *t = slab_object(&thread_records, number);
	size_t after_lock = offsetof(struct thread, lock) + sizeof(t->lock);

	/* Somebody with a stale pointer may hold the lock. */
	memset((char *)t + after_lock, 0, sizeof(*t) - after_lock);
	STORE(&t->context.attention, 0, relaxed);
	t->number = number;
	t->run.stack_number = SLAB_NONE;
	STORE(&t->state, THREAD_AWAKE, relaxed);
	return t;
}

void thread_free(struct thread *t)
{
	if (t->place.home)
		home_release(t->place.home);
	memory_free(EXCHANGE(&t->extras, NULL, relaxed), sizeof(struct thread_extras));
	STORE(&t->state, THREAD_FREE, relaxed);
	slab_give(&thread_records, &kthread_self()->thread_cache, t->number);
	slab_remove_user(&stacks);
	if (unlikely(LOAD(&stacks.frugal, relaxed)))
		threads_shrink();
}

void threads_set_frugal(bool frugal)
{
	STORE(&stacks.frugal, frugal, relaxed);
}

void threads_shrink(void)
{
	slab_drain(&stacks, &kthread_self()->stack_cache);
	slab_shrink(&stacks);
}

unsigned thread_count(void)
{
	return LOAD(&stacks.users, relaxed);
}

struct thread_extras *thread_extras(struct thread *t)
{
	struct thread_extras *extras = LOAD(&t->extras, acquire), *fresh;

	if (extras)
		return extras;
	fresh = memory_alloc(sizeof(*fresh));
	if (!fresh || CAS(&t->extras, &extras, fresh))
		return fresh;
	memory_free(fresh, sizeof(*fresh));
	return extras;
}

struct thread *thread_search_from(uint32_t number, bool (*visit)(struct thread *, void *),
				  void *data)
{
	for (uint32_t i = number; i < LOAD(&thread_records.reach, seq_cst); i++) {
		struct thread *t = slab_object(&thread_records, i);

		if (LOAD(&t->id, seq_cst) && visit(t, data))
			return t;
	}
	return NULL;
}

struct thread *thread_search(bool (*visit)(struct thread *, void *), void *data)
{
	return thread_search_from(0, visit, data);
}

void threads_trim(void)
{
	slab_trim(&thread_records);
	slab_trim(&stacks);
}

bool threads_worth_trimming(void)
{
	return LOAD(&thread_records.worth_trimming, relaxed) ||
	       LOAD(&stacks.worth_trimming, relaxed);
}

void threads_drain_caches(void)
{
	slab_drain(&thread_records, &kthread_self()->thread_cache);
	slab_drain(&stacks, &kthread_self()->stack_cache);
}

void thread_borrow_stack(struct thread *t)
{
	if (t->run.stack_number != SLAB_NONE)
		return;
	t->run.stack_number = slab_take(&stacks, &kthread_self()->stack_cache);
	WEFT_CHECK(t->run.stack_number != SLAB_NONE,
		   "no address space is left for a runtime stack");
}

void thread_return_stack(struct thread *t)
{
	slab_give(&stacks, &kthread_self()->stack_cache, t->run.stack_number);
	t->run.stack_number = SLAB_NONE;
}

void *thread_stack_top(const struct thread *t)
{
	/* The offset keeps the stacks' tops out of each other's cache sets. */
	return (char *)slab_object(&stacks, t->run.stack_number) + stacks.object_size -
	       (size_t)t->run.stack_number % STACK_COLOURS * STACK_COLOUR_BYTES;
}

void *thread_vector_area(const struct thread *t)
{
	return slab_object(&stacks, t->run.stack_number);
}
