/* Groups, wait groups and futures. */
#include "cases.h"

static atomic_int running, peak, ended;

static int sleep_for_ever(void *unused __attribute__((unused)))
{
	int error = weft_sleep(WEFT_FOREVER);

	ended++;
	return error;
}

static int fail_with(void *error)
{
	return (int)(long)error;
}

static weft_group *new_group(size_t limit)
{
	weft_group *group;

	EQ(weft_group_new(&group, limit), 0);
	return group;
}

static void the_first_error_cancels_the_rest(void)
{
	weft_group *group = new_group(0);

	EQ(weft_group_wait(group, WEFT_NO_WAIT), 0);
	for (int i = 0; i < 100; i++)
		EQ(weft_group_spawn(group, sleep_for_ever, NULL, NULL), 0);
	EQ(weft_group_wait(group, SOON), -ETIMEDOUT);
	EQ(weft_group_spawn(group, fail_with, (void *)-EIO, NULL), 0);
	EQ(weft_group_wait(group, WEFT_FOREVER), -EIO);
	EQ(ended, 100);
	EQ(weft_context_cause(weft_group_context(group)), -EIO);
	weft_group_free(group);
}

static int count_running(void *barrier)
{
	int now = ++running;

	for (int seen = peak; seen < now && !atomic_compare_exchange_weak(&peak, &seen, now);)
		continue;
	pthread_barrier_wait(barrier);
	running--;
	ended++;
	return 0;
}

static void the_limit_is_reached_and_kept(void)
{
	weft_group *group = new_group(5);
	pthread_barrier_t barrier;

	EQ(pthread_barrier_init(&barrier, NULL, 5), 0);
	for (int i = 0; i < CROWD(1000); i++)
		EQ(weft_group_spawn(group, count_running, &barrier, NULL), 0);
	EQ(weft_group_wait(group, WEFT_FOREVER), 0);
	EQ(ended, CROWD(1000));
	EQ(peak, 5);
	weft_group_free(group);
}

static int nest(void *depth)
{
	weft_group *group = new_group(2);

	for (int i = 0; i < 3; i++)
		EQ(weft_group_spawn(group, depth ? nest : sleep_for_ever, (void *)((long)depth - 1),
				    NULL),
		   0);

	int error = weft_group_wait(group, WEFT_FOREVER);

	weft_group_free(group);
	return error;
}

static void no_task_outlives_its_group(void)
{
	weft_group *group = new_group(0);

	EQ(weft_group_spawn(group, nest, (void *)3, NULL), 0);
	let_others_park();
	weft_group_free(group);
	EQ(ended, 3 * 3 * 3 * 3);
}

static int pass_gate(void *gate)
{
	return weft_chan_recv(gate, NULL, WEFT_FOREVER);
}

static void a_task_that_cannot_start_is_reported(void)
{
	struct weft_options nowhere = { .node = WEFT_NODE(100000) };
	weft_group *group = new_group(1);
	weft_chan *gate = new_chan(0, 0);
	struct weft_options foreign = { .context = weft_group_context(group) };

	EQ(weft_group_spawn(group, fail_with, NULL, &foreign), -EINVAL);
	EQ(weft_group_spawn(group, fail_with, NULL, &nowhere), -EINVAL);
	EQ(weft_group_wait(group, WEFT_NO_WAIT), 0);
	EQ(weft_group_spawn(group, pass_gate, gate, NULL), 0);
	EQ(weft_group_spawn(group, fail_with, NULL, &nowhere), 0);
	EQ(weft_group_spawn(group, sleep_for_ever, NULL, NULL), 0);
	EQ(weft_chan_send(gate, NULL, WEFT_FOREVER), 0);
	EQ(weft_group_wait(group, WEFT_FOREVER), -EINVAL);
	EQ(ended, 1);
	weft_group_free(group);
	weft_chan_free(gate);
	for (int successes = 0; successes < 2; successes++) {
		fail_allocation_after(successes);
		EQ(weft_group_new(&group, 0), -ENOMEM);
	}
}

static void a_group_is_a_case_and_tells_its_error_so_far(void)
{
	weft_group *group = new_group(0);
	struct weft_case ended_case = weft_case_group(group);
	struct weft_case failed = weft_case_cancelled(weft_group_context(group));
	pthread_barrier_t barrier;

	EQ(pthread_barrier_init(&barrier, NULL, 2), 0);
	EQ(weft_select(&ended_case, 1, WEFT_NO_WAIT), 0);
	EQ(ended_case.result, 0);
	EQ(weft_group_spawn(group, count_running, &barrier, NULL), 0);
	EQ(weft_group_error(group), 0);
	EQ(weft_group_spawn(group, fail_with, (void *)-EIO, NULL), 0);
	EQ(weft_select(&failed, 1, WEFT_FOREVER), 0);
	EQ(weft_group_error(group), -EIO);
	EQ(weft_select(&ended_case, 1, SOON), -ETIMEDOUT);
	EQ(weft_group_spawn(group, count_running, &barrier, NULL), 0);
	EQ(weft_select(&ended_case, 1, WEFT_FOREVER), 0);
	EQ(ended_case.result, -EIO);
	weft_group_free(group);
}

static const struct weft_options parks = { .flags = WEFT_PARK_AT_LIMIT };

static void *spawn_or_park(void *group)
{
	return (void *)(long)weft_group_spawn(group, fail_with, NULL, &parks);
}

static void a_spawner_may_park_at_the_limit(void)
{
	weft_group *group = new_group(3);
	weft_context *context = new_context(NULL);
	weft_chan *gate = new_chan(0, 0);
	pthread_barrier_t barrier;

	EQ(pthread_barrier_init(&barrier, NULL, 3), 0);
	for (int spawned = 1; spawned <= 90; spawned++) {
		EQ(weft_group_spawn(group, count_running, &barrier, &parks), 0);
		CHECK(spawned - ended, <=, 3);
	}
	for (int i = 0; i < 3; i++)
		EQ(weft_group_spawn(group, pass_gate, gate, &parks), 0);
	weft_task *patient = spawn(spawn_or_park, group);
	weft_task *cancelled = spawn_in(context, spawn_or_park, group);

	EQ(weft_join(patient, NULL, SOON), -ETIMEDOUT);
	weft_context_cancel(context, 0);
	EQ(result_of(cancelled), -ECANCELED);
	for (int i = 0; i < 3; i++)
		EQ(weft_chan_send(gate, NULL, WEFT_FOREVER), 0);
	EQ(result_of(patient), 0);
	EQ(weft_group_wait(group, WEFT_FOREVER), 0);
	EQ(peak, 3);
	weft_group_free(group);
	weft_context_free(context);
	weft_chan_free(gate);
}

static void *count_down(void *waitgroup)
{
	ended++;
	EQ(weft_waitgroup_done(waitgroup), 0);
	return NULL;
}

static void a_wait_group_may_be_freed_by_its_waiter(void)
{
	for (int round = 1; round <= CROWD(2000); round++) {
		weft_waitgroup *waitgroup;

		EQ(weft_waitgroup_new(&waitgroup), 0);
		EQ(weft_waitgroup_done(waitgroup), -EINVAL);
		EQ(weft_waitgroup_add(waitgroup, (size_t)-1), -EOVERFLOW);
		EQ(weft_waitgroup_add(waitgroup, 3), 0);
		for (int i = 0; i < 3; i++)
			EQ(weft_spawn(NULL, count_down, waitgroup, NULL), 0);
		struct weft_case zero = weft_case_waitgroup(waitgroup);

		EQ(round % 2 ? weft_waitgroup_wait(waitgroup, WEFT_FOREVER) :
			       weft_select(&zero, 1, WEFT_FOREVER) || zero.result,
		   0);
		weft_waitgroup_free(waitgroup);
		EQ(ended, 3 * round);
	}
}

/* Sleeps a little, then gives a positive outcome as its value, and a negative one as its error. */
static int produce(void *outcome, void **value)
{
	weft_sleep(labs((long)outcome) % 7 * 100 * WEFT_MICROSECOND);
	*value = outcome;
	return (long)outcome < 0 ? (int)(long)outcome : 0;
}

static weft_future *start_producing(long outcome)
{
	weft_future *future;

	EQ(weft_async(&future, produce, (void *)outcome, NULL), 0);
	return future;
}

static void free_all(weft_future **futures, size_t count)
{
	while (count--)
		weft_future_free(futures[count]);
}

static void *await_value(void *future)
{
	void *value = NULL;

	EQ(weft_await(future, &value, WEFT_FOREVER), 0);
	return value;
}

static void a_promise_reaches_every_waiter(void)
{
	weft_promise *promise;
	weft_future *future;
	void *value = NULL;

	EQ(weft_promise_new(&promise, &future), 0);

	weft_task *waiters[] = { spawn(await_value, future), spawn(await_value, future) };
	struct weft_case first = weft_case_await(weft_task_future(waiters[0]), &value);

	EQ(weft_select(&first, 1, SOON), -ETIMEDOUT);
	EQ(weft_future_is_settled(future), false);
	weft_promise_resolve(promise, (void *)42);
	EQ(weft_future_is_settled(future), true);
	EQ(weft_select(&first, 1, WEFT_FOREVER), 0);
	EQ(value, 42);
	EQ(result_of(waiters[0]), 42);
	EQ(result_of(waiters[1]), 42);
	EQ(await_value(future), 42);
	weft_future_free(future);
	EQ(weft_promise_new(&promise, &future), 0);
	weft_promise_reject(promise, -EIO);
	EQ(weft_future_is_settled(future), true);
	EQ(weft_await(future, &value, WEFT_NO_WAIT), -EIO);
	EQ(value, 42);
	weft_future_free(future);
}

static void all_needs_every_value_or_one_error(void)
{
	static weft_future *futures[CROWD(3000)];
	weft_promise *never;

	for (size_t i = 0; i < COUNT(futures); i++)
		futures[i] = start_producing((long)i);
	EQ(weft_await_all(futures, COUNT(futures), WEFT_FOREVER), 0);
	for (size_t i = 0; i < COUNT(futures); i++)
		EQ(weft_await(futures[i], NULL, WEFT_NO_WAIT), 0);
	free_all(futures, 2);
	EQ(weft_promise_new(&never, &futures[0]), 0);
	futures[1] = start_producing(-EIO);
	EQ(weft_await_all(futures, 1, SOON), -ETIMEDOUT);
	for (int again = 0; again < 2; again++)
		EQ(weft_await_all(futures, COUNT(futures), WEFT_FOREVER), -EIO);
	EQ(weft_await_all(NULL, 0, WEFT_NO_WAIT), 0);
	EQ(weft_await_all(NULL, 1, WEFT_NO_WAIT), -EINVAL);
	free_all(futures, COUNT(futures));
	weft_promise_resolve(never, NULL);
}

static void any_needs_one_value_or_every_error(void)
{
	weft_future *futures[] = { start_producing(-EIO), start_producing(-EPERM), NULL, NULL };
	weft_promise *never;
	size_t index = 99;

	EQ(weft_await_any(futures, 2, &index, WEFT_FOREVER), -EIO);
	EQ(weft_await_any(futures, 3, &index, WEFT_FOREVER), -EINVAL);
	EQ(weft_await_any(futures, 0, &index, WEFT_FOREVER), -EINVAL);
	EQ(weft_promise_new(&never, &futures[2]), 0);
	EQ(weft_await_any(futures, 3, &index, SOON), -ETIMEDOUT);
	EQ(index, 99);
	futures[3] = start_producing(6);
	EQ(weft_await_any(futures, 4, &index, WEFT_FOREVER), 0);
	EQ(index, 3);
	weft_promise_reject(never, 0);
	EQ(weft_await(futures[2], NULL, WEFT_NO_WAIT), -ECANCELED);
	free_all(futures, COUNT(futures));
}

RUN_CASES(CASE(the_first_error_cancels_the_rest), CASE(the_limit_is_reached_and_kept),
	  CASE(no_task_outlives_its_group), CASE(a_task_that_cannot_start_is_reported),
	  CASE(a_group_is_a_case_and_tells_its_error_so_far), CASE(a_spawner_may_park_at_the_limit),
	  CASE(a_wait_group_may_be_freed_by_its_waiter), CASE(a_promise_reaches_every_waiter),
	  CASE(all_needs_every_value_or_one_error), CASE(any_needs_one_value_or_every_error))
