/* The real judgement of whether one carrier is enough, on made-up loads. */
#include "sched/thrift.h"
#include "sched/idle.h"
#include "unit.h"

#define SPAN (20 * MILLISECOND)
#define SHORT_RUN (20 * MICROSECOND)

enum { TICKS_PER_NS = 3 };

struct options options;
uint64_t clock_ticks_per_ms = TICKS_PER_NS * MILLISECOND;

static struct node node;
static struct carrier carriers[2];
static int64_t now = SECOND;

int64_t clock_ticks_to_ns(uint64_t ticks)
{
	return (int64_t)ticks / TICKS_PER_NS;
}

void idle_set_thrift(struct node *judged, unsigned backlog)
{
	STORE(&judged->idle.thrifty_backlog, backlog, relaxed);
}

static void add_runs(struct carrier *c, int64_t length, int64_t runs)
{
	c->idle.busy_before += runs * length;
	for (; runs > 0; runs--)
		thrift_note_run(c, clock_ticks_in(length));
}

/* The carriers share so many percent of one CPU. Returns the queue that is worth a second one. */
static unsigned review_after(int percent, int64_t run)
{
	for (unsigned i = 0; i < ARRAY_SIZE(carriers); i++)
		add_runs(&carriers[i], run, SPAN * percent / 100 / 2 / run);
	thrift_review(&node, now += SPAN);
	return LOAD(&node.idle.thrifty_backlog, relaxed);
}

static unsigned settle_at(int percent, int64_t run)
{
	for (int i = 0; i < 40; i++)
		review_after(percent, run);
	return review_after(percent, run);
}

static int begin_saturated(void **state __attribute__((unused)))
{
	node.first_carrier = &carriers[0];
	carriers[0].next = &carriers[1];
	node.idle.usual_wait = 2 * LONG_WAIT;
	node.is_guest = false;
	return (int)settle_at(200, SHORT_RUN);
}

TEST(a_queue_may_take_as_long_as_threads_wait_anyway)
{
	assert_in_range(settle_at(50, SHORT_RUN), 19, 21);
	assert_in_range(settle_at(50, LONG_WAIT / 4), 3, 4);
	assert_int_equal(settle_at(50, LONG_WAIT), 0);
}

TEST(thrift_begins_below_one_cpu_and_ends_near_it)
{
	assert_int_equal(settle_at(110, SHORT_RUN), 0);
	assert_int_not_equal(settle_at(80, SHORT_RUN), 0);
	assert_int_not_equal(review_after(80, SHORT_RUN), 0);
	for (int i = 0; review_after(100, SHORT_RUN); i++)
		assert_in_range(i, 0, 3);
}

TEST(one_long_run_among_many_short_ones_counts_by_its_length)
{
	assert_int_not_equal(settle_at(20, SHORT_RUN), 0);
	add_runs(&carriers[0], 4 * MILLISECOND, 1);
	assert_int_equal(review_after(20, SHORT_RUN), 0);
	for (int i = 0; !review_after(20, SHORT_RUN); i++)
		assert_in_range(i, 0, 5);
}

TEST(threads_that_wait_only_briefly_keep_two_carriers)
{
	node.idle.usual_wait = LONG_WAIT / 2;
	assert_int_equal(settle_at(50, SHORT_RUN), 0);
}

TEST(a_guest_is_never_thrifty)
{
	node.is_guest = true;
	assert_int_equal(settle_at(50, SHORT_RUN), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_queue_may_take_as_long_as_threads_wait_anyway,
				       begin_saturated),
		cmocka_unit_test_setup(thrift_begins_below_one_cpu_and_ends_near_it,
				       begin_saturated),
		cmocka_unit_test_setup(one_long_run_among_many_short_ones_counts_by_its_length,
				       begin_saturated),
		cmocka_unit_test_setup(threads_that_wait_only_briefly_keep_two_carriers,
				       begin_saturated),
		cmocka_unit_test_setup(a_guest_is_never_thrifty, begin_saturated),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
