/* The real thief and the real choice of homes, on 256 made-up carriers and 8 nodes. */
#include "sched/base/hooks.h"
#include "sched/home.h"
#include "sched/idle.h"
#include "sched/pick.h"
#include "sched/poll_set.h"
#include "sched/steal.h"
#include "sched/wait.h"
#include "stack/stacks.h"
#include "unit.h"

enum { NODES = 8, PER_NODE = 32, PER_CACHE = 16, CARRIERS = NODES * PER_NODE, THREADS = 8 };

struct options options;
struct topology topology;
struct node *nodes[MAX_NODES + MOST_CLASSES];
_Atomic uint64_t full_nodes;
struct sched_hooks sched_hooks;

static struct carrier all[CARRIERS];
static struct kthread holder; /* runs no thread, and stands for all holders */
static struct node all_nodes[NODES];
static struct node_plan plans[NODES];
static struct thread threads[THREADS];
static struct carrier *const thief = &all[PER_NODE + 3]; /* on node 1 */
static struct node *notified, *fanned_out, *stack_node;

void idle_call_balancer(struct carrier *self __attribute__((unused)))
{
	fail();
}

void idle_wake_one(struct node *node)
{
	notified = node;
}

void idle_wake_despite_thrift(struct node *node)
{
	fanned_out = node;
}

bool poll_set_poll_if_older(struct node *node __attribute__((unused)),
			    int64_t now __attribute__((unused)),
			    int64_t span __attribute__((unused)))
{
	return false;
}

bool poll_set_poll_in_passing(struct carrier *self __attribute__((unused)),
			      int64_t now __attribute__((unused)),
			      int64_t span __attribute__((unused)),
			      unsigned rounds __attribute__((unused)))
{
	fail();
	return false;
}

void kthread_ring(struct kthread *k __attribute__((unused)))
{
	fail();
}

void timer_wake_thread(struct timer *timer __attribute__((unused)))
{
	fail();
}

uint16_t topology_current_cache(void)
{
	return thief->index / PER_CACHE;
}

int stack_adopt(uintptr_t tls __attribute__((unused)))
{
	return stack_node ? (int)stack_node->index : -1;
}

void stack_note_move(uintptr_t tls __attribute__((unused)), unsigned node)
{
	stack_node = nodes[node];
}

static int build(void **state __attribute__((unused)))
{
	memset(all, 0, sizeof(all));
	memset(all_nodes, 0, sizeof(all_nodes));
	memset(threads, 0, sizeof(threads));
	memset(&holder, 0, sizeof(holder));
	holder.carrier = thief;
	notified = fanned_out = NULL;
	STORE(&full_nodes, 0, relaxed);
	topology.nodes = plans;
	topology.node_count = NODES;
	topology.carrier_count = CARRIERS;
	for (unsigned i = 0; i < NODES; i++) {
		nodes[i] = &all_nodes[i];
		all_nodes[i].index = all_nodes[i].number = i;
		plans[i].carrier_count = PER_NODE;
		all_nodes[i].memory_id = -1;
		all_nodes[i].first_carrier = &all[(size_t)i * PER_NODE];
		all_nodes[i].peer_count = NODES;
		all_nodes[i].carrier_count = PER_NODE;
		all_nodes[i].has_caches = true;
		for (unsigned rank = 0; rank < NODES; rank++)
			all_nodes[i].by_distance[rank] = i ^ rank;
	}
	for (unsigned i = 0; i < CARRIERS; i++) {
		all[i].next = (i + 1) % PER_NODE ? &all[i + 1] : NULL;
		STORE(&all[i].holder, &holder, relaxed);
		all[i].index = i;
		all[i].rank = i % PER_NODE;
		all[i].node = &all_nodes[i / PER_NODE];
		STORE(&all[i].cache, i / PER_CACHE, relaxed);
	}
	holder.cpu.self = &holder.cpu;
	cpu_install(&holder.cpu);
	return 0;
}

static void queue(unsigned thread, unsigned carrier)
{
	threads[thread].place.home = all[carrier].node;
	assert_true(runq_push(&all[carrier].queue, &threads[thread]));
}

static uint64_t counted(enum counter counter)
{
	return LOAD(&holder.counters.values[counter], relaxed);
}

TEST(thieves_go_by_cache_then_node_then_distance)
{
	const unsigned victims[] = { PER_NODE + 1, PER_NODE + 20, 5, 3 * PER_NODE, 6 * PER_NODE };

	for (unsigned i = 0; i < ARRAY_SIZE(victims); i++) {
		queue(i, victims[i]);
		STORE(&all[victims[i]].node->backlog.since, SECOND, relaxed);
	}
	assert_ptr_equal(steal(thief, SECOND), &threads[0]);
	assert_ptr_equal(steal(thief, SECOND), &threads[1]);
	assert_null(steal(thief, SECOND + MICROSECOND)); /* too soon for another node */
	for (unsigned i = 2; i < ARRAY_SIZE(victims); i++)
		assert_ptr_equal(steal(thief, 2 * SECOND), &threads[i]);
	assert_null(steal(thief, 2 * SECOND));
	assert_int_equal(counted(COUNT_STEALS), 5);
	assert_int_equal(counted(COUNT_REMOTE_STEALS), 3);
}

TEST(only_a_full_sibling_is_robbed_and_its_thread_moves_in)
{
	thief->node->siblings = 1;
	all_nodes[0].siblings = 2;
	all_nodes[0].index = thief->node->index;
	queue(0, 0);
	assert_false(steal_could_find(thief->node));
	assert_null(steal(thief, SECOND));
	STORE(&full_nodes, 1, relaxed);
	STORE(&thief->node->idle.sleeper_count, 1, relaxed);
	idle_notify(&all_nodes[0]);
	assert_ptr_equal(notified, thief->node);
	assert_true(steal_could_find(thief->node));
	assert_null(steal(thief, SECOND));
	thief->idle.searching = true;
	assert_ptr_equal(steal(thief, SECOND), &threads[0]);
	assert_ptr_equal(threads[0].place.home, thief->node);
	assert_int_equal(counted(COUNT_REHOMED), 0);
}

/* Only the last two wakes come in one run. */
TEST(a_fan_out_calls_a_second_carrier_despite_thrift)
{
	STORE(&thief->node->idle.thrifty_backlog, THREADS, relaxed);
	STORE(&thief->node->idle.sleeper_count, 1, relaxed);
	STORE(&holder.current, &threads[0], relaxed);
	for (unsigned i = 1; i < THREADS; i++) {
		assert_null(fanned_out);
		STORE(&holder.switched_at, MIN(i, THREADS - 2), relaxed);
		threads[i].place.home = thief->node;
		pick_enqueue(thief, &threads[i], true);
	}
	assert_ptr_equal(fanned_out, thief->node);
}

/* As the poller wakes it. */
static void wake_for_input(struct thread *t, struct carrier *last)
{
	t->place.home = last->node;
	t->place.waited_at = last->rank + 1;
	pick_enqueue(thief, t, false);
}

TEST(among_busy_carriers_a_connection_stays_with_its_own)
{
	struct carrier *others = &all[PER_NODE + 8];

	for (unsigned i = 0; i < 4; i++)
		wake_for_input(&threads[i], &others[i]);
	assert_false(carrier_has_work(thief));
	for (unsigned i = 0; i < 4; i++) {
		pick_from_node(&others[i]);
		assert_ptr_equal(pick_local(&others[i]), &threads[i]);
	}
}

TEST(a_connection_leaves_a_carrier_that_falls_behind)
{
	static struct thread crowd[200];
	struct carrier *busy = &all[PER_NODE + 8];

	for (unsigned i = 0; i < ARRAY_SIZE(crowd); i++)
		wake_for_input(&crowd[i], busy);
	assert_in_range(runq_length(&thief->queue), 40, 100);
	for (unsigned i = 0; i < ARRAY_SIZE(crowd); i++)
		assert_non_null(pick_local(thief) ?: steal(thief, SECOND));
	assert_false(steal_could_find(thief->node));
}

TEST(busy_siblings_even_out)
{
	static struct thread crowd[10 * PER_NODE];
	struct node *own = thief->node, *sibling = &all_nodes[0];

	own->siblings = 1;
	sibling->siblings = 2;
	sibling->index = own->index;
	own->idle.awake_count = sibling->idle.awake_count = PER_NODE;
	for (unsigned i = 0; i < ARRAY_SIZE(crowd); i++) {
		crowd[i].place.home = own;
		shared_queue_push(&own->ready, &crowd[i]);
	}
	for (unsigned i = 0; i < ARRAY_SIZE(crowd); i++) {
		struct thread *t = shared_queue_take(&own->ready, 1);

		if (steal_offer(thief, t))
			assert_ptr_equal(t->place.home, sibling);
		else
			shared_queue_push(&own->ready, t);
	}
	assert_in_range(shared_queue_length(&sibling->ready), 3 * PER_NODE, 5 * PER_NODE);
}

TEST(a_backlog_calls_the_nearest_idle_node_after_a_delay)
{
	queue(0, 0);
	queue(1, 0);
	assert_null(steal(thief, SECOND));
	STORE(&all_nodes[2].idle.sleeper_count, 1, relaxed);
	STORE(&all_nodes[5].idle.sleeper_count, 1, relaxed);
	steal_note_backlog(&all[0], SECOND);
	steal_note_backlog(&all[0], SECOND + MICROSECOND);
	assert_null(notified);
	steal_note_backlog(&all[0], 2 * SECOND);
	assert_ptr_equal(notified, &all_nodes[2]);
}

TEST(a_thread_is_made_ready_at_home_until_it_keeps_running_away)
{
	struct thread *t = &threads[0];
	unsigned runs = 0;

	t->place.home = &all_nodes[4];
	assert_true(home_send(thief, t, true, true));
	assert_ptr_equal(shared_queue_take(&all_nodes[4].ready, 1), t);
	for (; t->place.home == &all_nodes[4] && runs < 100; runs++)
		home_note_away(thief, t, false);
	assert_in_range(runs, 2, 16);
	assert_ptr_equal(t->place.home, thief->node);
	assert_ptr_equal(stack_node, thief->node);
	assert_int_equal(counted(COUNT_REHOMED), 1);
}

TEST(new_threads_stay_together_at_first_and_then_spread)
{
	struct thread *parent = &threads[0];

	parent->place.home = &all_nodes[3];
	for (unsigned made = 0; made < 100000; made++) {
		stack_node = home_choose(parent);
		assert_true(made >= PER_NODE || stack_node == parent->place.home);
		home_enter(&threads[1], parent->place.home);
	}
	for (unsigned i = 0; i < NODES; i++)
		assert_in_range(LOAD(&all_nodes[i].residents, relaxed), 12500 - 2 * PER_NODE,
				12500 + 2 * PER_NODE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(thieves_go_by_cache_then_node_then_distance, build),
		cmocka_unit_test_setup(only_a_full_sibling_is_robbed_and_its_thread_moves_in,
				       build),
		cmocka_unit_test_setup(among_busy_carriers_a_connection_stays_with_its_own, build),
		cmocka_unit_test_setup(a_connection_leaves_a_carrier_that_falls_behind, build),
		cmocka_unit_test_setup(a_fan_out_calls_a_second_carrier_despite_thrift, build),
		cmocka_unit_test_setup(busy_siblings_even_out, build),
		cmocka_unit_test_setup(a_backlog_calls_the_nearest_idle_node_after_a_delay, build),
		cmocka_unit_test_setup(a_thread_is_made_ready_at_home_until_it_keeps_running_away,
				       build),
		cmocka_unit_test_setup(new_threads_stay_together_at_first_and_then_spread, build),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
