/* Tasks, their workers, and the life of the process around them. */
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "cases.h"

static void *identity(void *argument)
{
	return argument;
}

static void *receive(void *chan)
{
	return (void *)(long)weft_chan_recv(chan, NULL, WEFT_FOREVER);
}

static void *report_virtual(void *unused __attribute__((unused)))
{
	return (void *)is_virtual_thread();
}

static void join_and_detach(void)
{
	weft_chan *gate = new_chan(0, 0);
	weft_task *task = spawn(receive, gate);

	CHECK(live_allocations(), ==, 2);
	EQ(result_of(spawn(report_virtual, NULL)), expects_active());
	EQ(weft_join(task, NULL, WEFT_NO_WAIT), -ETIMEDOUT);
	EQ(weft_join(task, NULL, SOON), -ETIMEDOUT);
	EQ(weft_chan_close(gate), 0);
	EQ(result_of(task), -EPIPE);
	weft_chan_free(gate);
	for (long i = 0; i < CROWD(1000); i++) {
		task = spawn(identity, (void *)i);
		if (i % 2)
			weft_yield();
		weft_detach(task);
		EQ(weft_spawn(NULL, identity, NULL, NULL), 0);
	}
}

static __thread long own_number;
/* More than a worker's whole stack, out of which glibc takes it. */
__thread char large_thread_local[300 << 10];

static void *keep_locals(void *number)
{
	own_number = (long)number;
	for (int i = 0; i < 5; i++) {
		errno = (int)own_number;
		EQ(weft_sleep(WEFT_MILLISECOND), 0);
		usleep(100);
		EQ(weft_join(spawn(identity, NULL), NULL, WEFT_FOREVER), 0);
		EQ(errno, number);
		EQ(own_number, number);
	}
	return NULL;
}

static void errno_and_thread_locals_stay(void)
{
	weft_task *tasks[CROWD(100)];

	for (size_t i = 0; i < COUNT(tasks); i++)
		tasks[i] = spawn(keep_locals, (void *)(1000 + i));
	for (size_t i = 0; i < COUNT(tasks); i++)
		result_of(tasks[i]);
	EQ(own_number, 0);
}

static void *meet(void *barrier)
{
	return (void *)(long)(pthread_barrier_wait(barrier) != 0);
}

static void workers_grow_for_any_wait(void)
{
	static weft_task *tasks[CROWD(300)];
	pthread_barrier_t barrier;
	long leaders = 0;

	EQ(pthread_barrier_init(&barrier, NULL, COUNT(tasks)), 0);
	for (size_t i = 0; i < COUNT(tasks); i++)
		tasks[i] = spawn(meet, &barrier);
	for (size_t i = 0; i < COUNT(tasks); i++)
		leaders += result_of(tasks[i]);
	EQ(leaders, 1);
}

static atomic_bool stop;

static void *breed(void *unused)
{
	if (!stop)
		EQ(weft_spawn(NULL, breed, NULL, NULL), 0);
	return unused;
}

static void later_generations_starve_nobody(void)
{
	for (int i = 0; i < 64; i++)
		EQ(weft_spawn(NULL, breed, NULL, NULL), 0);
	let_others_park();
	for (long i = 0; i < 10; i++)
		EQ(result_of(spawn(identity, (void *)i)), i);
	stop = true;
}

static atomic_int unfinished_parents, most_unfinished_parents;

static void *branch_out(void *depth)
{
	weft_task *children[10];

	if (!depth)
		return NULL;
	if (++unfinished_parents > most_unfinished_parents)
		most_unfinished_parents = unfinished_parents;
	for (size_t i = 0; i < COUNT(children); i++)
		children[i] = spawn(branch_out, (void *)((long)depth - 1));
	for (size_t i = 0; i < COUNT(children); i++)
		result_of(children[i]);
	unfinished_parents--;
	return NULL;
}

static void a_tree_is_not_walked_breadth_first(void)
{
	branch_out((void *)5);
	CHECK(most_unfinished_parents, <, 11111 / 2);
}

static void *compare_name(void *expected)
{
	char name[16];

	OK(prctl(PR_GET_NAME, name));
	return (void *)(long)strcmp(name, expected);
}

static long run_with(struct weft_options options, weft_task_function *function, void *argument)
{
	weft_task *task;

	EQ(weft_spawn(&task, function, argument, &options), 0);
	return result_of(task);
}

static void *use_stack(void *size)
{
	volatile char block[(size_t)size];

	for (size_t i = sizeof(block); i >= 1024; i -= 1024)
		block[i - 1] = 1;
	return (void *)(long)block[sizeof(block) - 1];
}

static void *report_node(void *unused __attribute__((unused)))
{
	unsigned node;

	OK(getcpu(NULL, &node));
	return (void *)(long)node;
}

static void options_take_effect(void)
{
	long node = (long)report_node(NULL);

	EQ(run_with((struct weft_options){ .name = "short" }, compare_name, "short"), 0);
	EQ(run_with((struct weft_options){ .name = "more than fifteen bytes" }, compare_name,
		    "more than fifte"),
	   0);
	EQ(result_of(spawn(compare_name, "weft-task")), 0);
	EQ(result_of(spawn(use_stack, (void *)(256L << 10))), 1);
	EQ(run_with((struct weft_options){ .stack_size = 20 << 20 }, use_stack,
		    (void *)(20L << 20)),
	   1);
	EQ(run_with((struct weft_options){ .node = WEFT_NODE(node) }, report_node, NULL), node);
}

static void bad_arguments_are_refused(void)
{
	const struct weft_options bad[] = {
		{ .node = -1 },
		{ .node = WEFT_NODE(100000) },
		{ .stack_size = SIZE_MAX },
		{ .reserved[8] = 1 },
		{ .flags = 4 },
	};
	weft_task *task;

	for (size_t i = 0; i < COUNT(bad); i++) {
		EQ(weft_spawn(&task, identity, NULL, &bad[i]), -EINVAL);
		EQ(task, NULL);
	}
	EQ(weft_spawn(&task, NULL, NULL, NULL), -EINVAL);
	EQ(weft_join(NULL, NULL, WEFT_FOREVER), -EINVAL);
	fail_allocation_after(0);
	errno = EDOM;
	EQ(weft_spawn(&task, identity, NULL, NULL), -ENOMEM);
	EQ(errno, EDOM);
	EQ(weft_after(INT64_MAX), WEFT_FOREVER);
	EQ(weft_sleep(INT64_MIN), 0);
}

/* The base of GS is what tells one of weft's kernel threads from another. */
static long kernel_thread_id(void)
{
	long base;

	if (!expects_active())
		return gettid();
	__asm__ volatile("rdgsbase %0" : "=r"(base));
	return base;
}

static void *stay_on_kernel_thread(void *barrier)
{
	long id = kernel_thread_id();

	meet(barrier);
	EQ(weft_sleep(WEFT_MILLISECOND), 0);
	EQ(kernel_thread_id(), id);
	return (void *)id;
}

static void blocking_tasks_have_kernel_threads(void)
{
	weft_task *tasks[12];
	long ids[COUNT(tasks)];
	pthread_barrier_t barrier;

	EQ(pthread_barrier_init(&barrier, NULL, COUNT(tasks)), 0);
	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < COUNT(tasks); i++)
			EQ(weft_spawn_blocking(&tasks[i], stay_on_kernel_thread, &barrier, NULL),
			   0);
		for (size_t i = 0; i < COUNT(tasks); i++) {
			ids[i] = result_of(tasks[i]);
			for (size_t j = 0; j < i; j++)
				CHECK(ids[i], !=, ids[j]);
		}
	}
}

static void *lower_priority(void *unused)
{
	OK(setpriority(PRIO_PROCESS, 0, 19));
	return unused;
}

static void *report_priority(void *unused __attribute__((unused)))
{
	return (void *)(long)getpriority(PRIO_PROCESS, 0);
}

static void kernel_state_ends_with_its_task(void)
{
	for (int i = 0; i < 10; i++) {
		typeof(weft_spawn) *spawn_function = i % 2 ? weft_spawn : weft_spawn_blocking;
		weft_task *task;

		EQ(spawn_function(&task, lower_priority, NULL, NULL), 0);
		result_of(task);
		EQ(spawn_function(&task, report_priority, NULL, NULL), 0);
		EQ(result_of(task), report_priority(NULL));
	}
}

static long usual_priority, usual_cpus;

static long count_cpus(void)
{
	cpu_set_t set;

	OK(sched_getaffinity(0, sizeof(set), &set));
	return CPU_COUNT(&set);
}

static void *meet_and_compare_state(void *barrier)
{
	meet(barrier);
	return (void *)(long)((long)report_priority(NULL) != usual_priority ||
			      count_cpus() != usual_cpus);
}

/* The barrier puts each task on another worker. */
static long count_unusual_workers(void)
{
	weft_task *tasks[16];
	pthread_barrier_t barrier;
	long unusual = 0;

	EQ(pthread_barrier_init(&barrier, NULL, COUNT(tasks)), 0);
	for (size_t i = 0; i < COUNT(tasks); i++)
		EQ((i % 4 ? weft_spawn : weft_spawn_blocking)(&tasks[i], meet_and_compare_state,
							      &barrier, NULL),
		   0);
	for (size_t i = 0; i < COUNT(tasks); i++)
		unusual += result_of(tasks[i]);
	return unusual;
}

static void *change_state_and_spawn(void *pins)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(sched_getcpu(), &set);
	OK(pins ? sched_setaffinity(0, sizeof(set), &set) : setpriority(PRIO_PROCESS, 0, 19));
	return (void *)count_unusual_workers();
}

static void note_usual_state(void)
{
	usual_priority = (long)report_priority(NULL);
	usual_cpus = count_cpus();
}

static void kernel_state_does_not_spread_to_new_workers(void)
{
	note_usual_state();
	for (long pins = 0; pins < 2; pins++) {
		EQ(result_of(spawn(change_state_and_spawn, (void *)pins)), 0);
		join(start(change_state_and_spawn, pins)); /* which may be the first to spawn */
		EQ(count_unusual_workers(), 0);
	}
}

static void nor_from_the_first_thread_to_spawn(void)
{
	note_usual_state();
	join(start(change_state_and_spawn, false));
	EQ(count_unusual_workers(), 0);
}

static void *lower_priority_and_meet(void *barrier)
{
	lower_priority(NULL);
	for (int i = 0; i < 3; i++) {
		meet(barrier);
		let_others_park();
	}
	return NULL;
}

/* So many are virtual again by the time that they end, on carriers of their own. */
static void nor_from_a_crowd_with_one_state(void)
{
	weft_task *tasks[100];
	pthread_barrier_t barrier;

	note_usual_state();
	EQ(pthread_barrier_init(&barrier, NULL, COUNT(tasks)), 0);
	for (size_t i = 0; i < COUNT(tasks); i++)
		tasks[i] = spawn(lower_priority_and_meet, &barrier);
	for (size_t i = 0; i < COUNT(tasks); i++)
		result_of(tasks[i]);
	EQ(count_unusual_workers(), 0);
}

static void the_versions_agree(void)
{
	char parts[32];

	snprintf(parts, sizeof(parts), "%d.%d.%d", WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR,
		 WEFT_VERSION_PATCH);
	EQ(strcmp(WEFT_VERSION, parts), 0);
	EQ(strcmp(weft_version(), parts), 0);
}

static atomic_int handled;

static void sleep_in_handler(int signal __attribute__((unused)))
{
	usleep(200);
	handled++;
}

static void signals_do_not_end_waits(void)
{
	weft_chan *gate = new_chan(0, 0);
	pthread_t receiver = start(receive, (long)gate);

	on_signal(SIGUSR1, sleep_in_handler, 0);
	for (int i = 1; i <= 20; i++) {
		EQ(pthread_kill(receiver, SIGUSR1), 0);
		while (handled < i)
			usleep(100);
	}
	EQ(pthread_kill(receiver, SIGUSR1), 0);
	EQ(weft_chan_send(gate, NULL, WEFT_FOREVER), 0);
	EQ(join(receiver), 0);
	weft_chan_free(gate);
}

static void *fork_and_spawn(void *unused __attribute__((unused)))
{
	pid_t child = OK(fork());

	if (!child) {
		weft_context *context;

		EQ(weft_context_current(), NULL);
		EQ(result_of(spawn(report_virtual, NULL)), expects_active());
		EQ(weft_context_new(&context, NULL, SOON), 0);
		EQ(weft_context_enter(context), 0);
		EQ(weft_sleep(WEFT_FOREVER), -ECANCELED);
		_exit(7);
	}
	return (void *)(long)reap(child);
}

static void a_forked_child_starts_afresh(void)
{
	weft_context *context;

	EQ(weft_context_new(&context, NULL, weft_after(3600 * WEFT_SECOND)), 0);
	EQ(result_of(spawn_in(context, fork_and_spawn, NULL)), 7);
	EQ(fork_and_spawn(NULL), 7);
	weft_context_free(context);
}

static void *write_late(void *fd)
{
	let_others_park();
	put((int)(long)fd, 'x');
	return NULL;
}

static void idle_threads_let_the_process_end(void)
{
	int ends[2];

	OK(pipe(ends));

	pid_t child = OK(fork());

	if (!child) {
		struct weft_case readable = weft_case_readable(ends[0]);
		weft_context *context;

		EQ(weft_context_new(&context, NULL, weft_after(3600 * WEFT_SECOND)), 0);
		weft_context_free(context);
		EQ(weft_select(&readable, 1, SOON), -ETIMEDOUT);
		EQ(weft_spawn_blocking(NULL, identity, NULL, NULL), 0);
		EQ(weft_spawn(NULL, write_late, (void *)(long)ends[1], NULL), 0);
		pthread_exit(NULL);
	}
	EQ(reap(child), 0);
	EQ(get(ends[0]), 'x');
}

static void workers_come_back_after_leaving(void)
{
	EQ(result_of(spawn(identity, (void *)1)), 1);
	sleep_ms(1200);
	EQ(result_of(spawn(identity, (void *)2)), 2);
}

static void *wait_then_count(void *gate)
{
	receive(gate);
	handled++;
	return NULL;
}

/* Address space runs out, so that no more stacks can be had. */
static void running_out_of_workers_loses_no_task(void)
{
	weft_chan *gate = new_chan(0, 0);
	char size[64] = "";
	int accepted = 0, error;

	EQ(mallopt(M_ARENA_MAX, 1), 1);
	result_of(spawn(identity, NULL));
	OK(read(OK(open("/proc/self/statm", O_RDONLY)), size, sizeof(size) - 1));

	struct rlimit limit = { strtol(size, NULL, 10) * 4096 + (8 << 20), RLIM_INFINITY };

	OK(setrlimit(RLIMIT_AS, &limit));
	for (; !(error = weft_spawn(NULL, wait_then_count, gate, NULL)); accepted++)
		weft_yield();
	CHECK(error == -EAGAIN || error == -ENOMEM, ==, true);
	weft_chan_close(gate);
	while (handled < accepted)
		sleep_ms(1);
	weft_chan_free(gate);
}

/* The sanitizers allow no thread after a fork from several, and no limit on address space.
 * ThreadSanitizer has a thread that never ends, and would take minutes over the tree. */
RUN_CASES(CASE(join_and_detach), CASE(errno_and_thread_locals_stay),
	  CASE(workers_grow_for_any_wait), CASE(later_generations_starve_nobody),
	  CASE_IF(!CHECKS_RACES, a_tree_is_not_walked_breadth_first), CASE(options_take_effect),
	  CASE(bad_arguments_are_refused), CASE(blocking_tasks_have_kernel_threads),
	  CASE(kernel_state_ends_with_its_task), CASE(kernel_state_does_not_spread_to_new_workers),
	  CASE(nor_from_the_first_thread_to_spawn), CASE(nor_from_a_crowd_with_one_state),
	  CASE(the_versions_agree), CASE(signals_do_not_end_waits),
	  CASE_IF(!IS_SANITIZED, a_forked_child_starts_afresh),
	  CASE_IF(!CHECKS_RACES, idle_threads_let_the_process_end),
	  CASE(workers_come_back_after_leaving),
	  CASE_IF(!IS_SANITIZED, running_out_of_workers_loses_no_task))
