/* What each call orders. Plain variables pass between threads, so ThreadSanitizer reports any
 * ordering that it has not been told. And it must report races that the API does not prevent. */
#include "cases.h"

enum { ROUNDS = 200, CROWD_SIZE = 4 };

static long shared, own[CROWD_SIZE];
static weft_chan *chan;
static weft_sem *sem;
static weft_context *context;
static weft_waitgroup *waitgroup;
static atomic_int finished; /* only ever relaxed, so that it orders nothing */

static void run_crowd(weft_task_function *function)
{
	weft_task *tasks[CROWD_SIZE];

	for (long i = 0; i < CROWD_SIZE; i++)
		tasks[i] = spawn(function, (void *)i);
	for (long i = 0; i < CROWD_SIZE; i++)
		result_of(tasks[i]);
}

static int wait_for(struct weft_case one)
{
	EQ(weft_select(&one, 1, WEFT_FOREVER), 0);
	return one.result;
}

static void *send_blocks(void *unused)
{
	for (long i = 0; i < ROUNDS; i++) {
		long *block = malloc(sizeof(*block));

		*block = i;
		EQ(i % 2 ? weft_chan_send(chan, &block, WEFT_FOREVER) :
			   wait_for(weft_case_send(chan, &block)),
		   0);
	}
	shared++;
	weft_chan_close(chan);
	return unused;
}

static void a_send_precedes_its_receive_and_so_does_a_close(void)
{
	for (size_t capacity = 0; capacity < 4; capacity++) {
		long *block, count = 0;

		chan = new_chan(sizeof(block), capacity);
		weft_task *sender = spawn(send_blocks, NULL);

		for (; count % 3 ? !weft_chan_recv(chan, &block, WEFT_FOREVER) :
				   !wait_for(weft_case_recv(chan, &block));
		     free(block))
			EQ(*block, count++);
		EQ(shared, capacity + 1);
		result_of(sender);
		weft_chan_free(chan);
	}
}

static void *count_under_locks(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		EQ(weft_chan_send(chan, "", WEFT_FOREVER), 0);
		shared++;
		EQ(weft_chan_recv(chan, NULL, WEFT_FOREVER), 0);
		EQ(i % 2 ? weft_sem_acquire(sem, WEFT_FOREVER) : wait_for(weft_case_acquire(sem)),
		   0);
		own[0]++;
		weft_yield();
		EQ(weft_sem_release(sem), 0);
	}
	return unused;
}

static void a_buffer_of_one_and_a_semaphore_are_locks(void)
{
	chan = new_chan(1, 1);
	EQ(weft_sem_new(&sem, 1), 0);
	run_crowd(count_under_locks);
	EQ(shared, CROWD_SIZE * ROUNDS);
	EQ(own[0], CROWD_SIZE * ROUNDS);
	weft_sem_free(sem);
	weft_chan_free(chan);
}

static int count_own(void *index)
{
	own[(long)index]++;
	return 0;
}

static int count_own_async(void *index, void **unused __attribute__((unused)))
{
	return count_own(index);
}

static void *count_own_and_down(void *index)
{
	count_own(index);
	return (void *)(long)weft_waitgroup_done(waitgroup);
}

static void expect_each(long count)
{
	for (long i = 0; i < CROWD_SIZE; i++)
		EQ(own[i], count);
}

static void every_task_precedes_the_wait_for_all(void)
{
	weft_future *futures[CROWD_SIZE];
	weft_group *group;

	EQ(weft_group_new(&group, 2), 0);
	EQ(weft_waitgroup_new(&waitgroup), 0);
	for (int round = 0; round < 6; round++) {
		for (long i = 0; i < CROWD_SIZE; i++)
			EQ(weft_group_spawn(group, count_own, (void *)i, NULL), 0);
		EQ(round % 2 ? weft_group_wait(group, WEFT_FOREVER) :
			       wait_for(weft_case_group(group)),
		   0);
		expect_each(3 * round + 1);
		EQ(weft_waitgroup_add(waitgroup, CROWD_SIZE), 0);
		for (long i = 0; i < CROWD_SIZE; i++)
			EQ(weft_spawn(NULL, count_own_and_down, (void *)i, NULL), 0);
		EQ(round % 2 ? weft_waitgroup_wait(waitgroup, WEFT_FOREVER) :
			       wait_for(weft_case_waitgroup(waitgroup)),
		   0);
		expect_each(3 * round + 2);
		for (long i = 0; i < CROWD_SIZE; i++)
			EQ(weft_async(&futures[i], count_own_async, (void *)i, NULL), 0);
		EQ(weft_await_all(futures, CROWD_SIZE, WEFT_FOREVER), 0);
		expect_each(3 * round + 3);
		for (long i = 0; i < CROWD_SIZE; i++)
			weft_future_free(futures[i]);
	}
	weft_waitgroup_free(waitgroup);
	weft_group_free(group);
}

static void a_group_with_a_limit_of_one_is_a_sequence(void)
{
	weft_group *group;

	EQ(weft_group_new(&group, 1), 0);
	for (int i = 0; i < 20; i++)
		EQ(weft_group_spawn(group, count_own, NULL, NULL), 0);
	weft_group_free(group);
	EQ(own[0], 20);
}

static void *read_once_cancelled(void *index)
{
	if ((long)index % 2)
		EQ(wait_for(weft_case_cancelled(context)), -ECANCELED);
	else
		EQ(weft_context_enter(context) || weft_sleep(WEFT_FOREVER) != -ECANCELED, false);
	EQ(shared, 1);
	return NULL;
}

static void *write_and_cancel(void *unused)
{
	let_others_park();
	shared = 1;
	weft_context_cancel(context, 0);
	return unused;
}

static void cancelling_precedes_what_it_ends(void)
{
	context = new_context(NULL);
	weft_task *canceller = spawn(write_and_cancel, NULL);

	run_crowd(read_once_cancelled);
	result_of(canceller);
	weft_context_free(context);
}

static void *count_shared(void *unused)
{
	shared++;
	atomic_fetch_add_explicit(&finished, 1, memory_order_relaxed);
	return unused;
}

static int count_shared_in_group(void *unused)
{
	return count_shared(unused) != NULL;
}

/* The hardest to see: the first task is long over, and its worker idle, when the second starts. */
static void await_first_task(void)
{
	while (!atomic_load_explicit(&finished, memory_order_relaxed))
		let_others_park();
	let_others_park();
}

static void race_between_tasks(void)
{
	spawn(count_shared, NULL);
	await_first_task();
	result_of(spawn(count_shared, NULL));
}

static void race_in_a_group(void)
{
	weft_group *group;

	EQ(weft_group_new(&group, 0), 0);
	EQ(weft_group_spawn(group, count_shared_in_group, NULL, NULL), 0);
	await_first_task();
	EQ(weft_group_spawn(group, count_shared_in_group, NULL, NULL), 0);
	weft_group_free(group);
}

static void *count_and_send(void *unused)
{
	count_shared(NULL);
	EQ(weft_chan_send(chan, "", WEFT_FOREVER), 0);
	return unused;
}

static void race_between_senders(void)
{
	chan = new_chan(1, 2);
	spawn(count_and_send, NULL);
	await_first_task();
	EQ(weft_chan_send(chan, "", WEFT_FOREVER), 0);
	shared++;
}

static void overflow_after_a_yield(weft_gen *gen, void *index)
{
	volatile char block[8];

	weft_gen_yield(gen, NULL);
	block[(long)index] = 1;
	shared += block[0];
}

static void overflow_in_a_generator(void)
{
	weft_gen *gen;

	EQ(weft_gen_new(&gen, overflow_after_a_yield, (void *)8, 0), 0);
	while (!weft_gen_next(gen, NULL))
		continue;
}

static void expect_report(void (*plant)(void), const char *kind, const char *function)
{
	static char report[1 << 16];
	FILE *log = tmpfile();
	pid_t child = OK(fork());

	if (!child) {
		OK(dup2(fileno(log), STDERR_FILENO));
		plant();
		_exit(0);
	}
	CHECK(reap(child), !=, 0);
	report[OK(pread(fileno(log), report, sizeof(report) - 1, 0))] = 0;
	CHECK(strstr(report, kind), !=, NULL);
	CHECK(strstr(report, function), !=, NULL);
	fclose(log);
}

static void planted_races_are_reported(void)
{
	expect_report(race_between_tasks, "data race", "count_shared");
	expect_report(race_in_a_group, "data race", "count_shared");
	expect_report(race_between_senders, "data race", "count_shared");
}

static void a_planted_overflow_is_reported_with_its_frame(void)
{
	expect_report(overflow_in_a_generator, "stack-buffer-overflow", "'block'");
}

RUN_CASES(CASE(a_send_precedes_its_receive_and_so_does_a_close),
	  CASE(a_buffer_of_one_and_a_semaphore_are_locks),
	  CASE(every_task_precedes_the_wait_for_all),
	  CASE(a_group_with_a_limit_of_one_is_a_sequence), CASE(cancelling_precedes_what_it_ends),
	  CASE_IF(CHECKS_RACES, planted_races_are_reported),
	  CASE_IF(IS_SANITIZED && !CHECKS_RACES, a_planted_overflow_is_reported_with_its_frame))
