/* The run queue, at a capacity small enough to wrap and fill all the time. */
#define RUNQ_CAPACITY 8

#include <sched.h>

#include "sched/base/runq.h"
#include "unit.h"

enum { ITEMS = 200000, THIEVES = 3 };

struct thread {
	unsigned runs; /* not atomic: the queue must hand it over */
	unsigned pushes;
};

static struct thread items[ITEMS];
static struct runq shared;
static atomic_bool all_pushed;
static _Atomic unsigned stolen;

static void push_range(struct runq *queue, unsigned first, unsigned end)
{
	for (unsigned i = first; i < end; i++)
		assert_true(runq_push(queue, &items[i]));
}

static void expect_only(struct runq *queue, unsigned first, unsigned end)
{
	assert_int_equal(runq_length(queue), end - first);
	for (unsigned i = first; i < end; i++)
		assert_ptr_equal(runq_pop(queue), &items[i]);
	assert_null(runq_pop(queue));
}

TEST(a_full_queue_refuses_and_keeps_its_order)
{
	struct runq queue = { 0 };

	push_range(&queue, 0, RUNQ_CAPACITY);
	assert_false(runq_push(&queue, &items[RUNQ_CAPACITY]));
	expect_only(&queue, 0, RUNQ_CAPACITY);
}

TEST(a_thief_takes_the_older_half_also_where_the_indices_wrap)
{
	static const unsigned taken[RUNQ_CAPACITY + 1] = { 0, 1, 1, 2, 2, 3, 3, 4, 4 };

	for (uint32_t start = UINT32_MAX - RUNQ_CAPACITY; start != 2; start++) {
		for (unsigned length = 0; length <= RUNQ_CAPACITY; length++) {
			struct runq victim = { .head = start, .tail = start };
			struct runq own = { .head = start + 3, .tail = start + 3 };

			push_range(&victim, 0, length);
			assert_int_equal(runq_steal(&own, &victim), taken[length]);
			expect_only(&own, 0, taken[length]);
			expect_only(&victim, taken[length], length);
		}
	}
}

static bool run_one(struct runq *queue)
{
	struct thread *item = runq_pop(queue);

	if (item)
		item->runs += item->pushes;
	return item;
}

static void *steal(void *unused)
{
	struct runq own = { 0 };

	while (!all_pushed || runq_length(&shared)) {
		stolen += runq_steal(&own, &shared);
		while (run_one(&own))
			continue;
	}
	return unused;
}

TEST(racing_thieves_neither_lose_nor_double_a_thread)
{
	pthread_t thieves[THIEVES];

	start_threads(thieves, THIEVES, steal);
	for (unsigned i = 0; i < ITEMS; i++) {
		items[i].pushes++;
		while (!runq_push(&shared, &items[i]))
			run_one(&shared);
		while (!stolen)
			sched_yield();
	}
	all_pushed = true;
	join_threads(thieves, THIEVES);
	for (unsigned i = 0; i < ITEMS; i++)
		assert_int_equal(items[i].runs, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_queue_refuses_and_keeps_its_order),
		cmocka_unit_test(a_thief_takes_the_older_half_also_where_the_indices_wrap),
		cmocka_unit_test(racing_thieves_neither_lose_nor_double_a_thread),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
