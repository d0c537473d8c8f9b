#include "io/fd/shared_table.h"

#include "io/fd/hidden.h"
#include "sched/carrier.h"
#include "sched/kernel/roster.h"

static PER_ACTIVATION _Atomic bool some_thread_has_left, has_process, is_closed;

static bool uses_shared_table(struct thread *t, void *unused __attribute__((unused)))
{
	struct kthread *k = LOAD(&t->place.own_kthread, acquire);

	return !k || !k->own_descriptors;
}

static long close_unhidden(void *unused __attribute__((unused)))
{
	unsigned first = 0;

	for (int fd = descriptor_next(0); fd >= 0; fd = descriptor_next(fd + 1)) {
		if (LOAD(&descriptor_peek(fd)->kind, relaxed) != KIND_HIDDEN)
			continue;
		if ((unsigned)fd > first)
			sys(SYS_close_range, first, fd - 1, 0);
		first = fd + 1;
	}
	return sys(SYS_close_range, first, ~0U, 0);
}

static bool is_used(void)
{
	static PER_ACTIVATION _Atomic uint32_t found_at;
	struct thread *user =
		thread_search_from(LOAD(&found_at, relaxed), uses_shared_table, NULL) ?:
			thread_search(uses_shared_table, NULL);

	if (user && user->number != LOAD(&found_at, relaxed))
		STORE(&found_at, user->number, relaxed);
	return user;
}

static void close_if_unused(void)
{
	/* Of two threads that leave at once, at least one sees that the other has. */
	atomic_thread_fence(memory_order_seq_cst);
	if (!shared_table_has_process() && !is_used() && !EXCHANGE(&is_closed, true, relaxed))
		kthread_run_on(first_holder(), close_unhidden, NULL);
}

struct lineage *shared_table_leave(struct lineage *table)
{
	struct lineage *earlier = kthread_self()->own_descriptors;

	hidden_close_all();
	descriptors_all_shared();
	kthread_self()->own_descriptors = table;
	return earlier;
}

void shared_table_note_unshared(void)
{
	STORE(&some_thread_has_left, true, seq_cst);
	close_if_unused();
}

void shared_table_note_exit(void)
{
	if (unlikely(LOAD(&some_thread_has_left, seq_cst)))
		close_if_unused();
}

void shared_table_note_process(void)
{
	if (kthread_self()->own_descriptors)
		return;
	STORE(&has_process, true, relaxed);
	descriptors_distrust();
}

bool shared_table_has_process(void)
{
	return LOAD(&has_process, relaxed);
}
