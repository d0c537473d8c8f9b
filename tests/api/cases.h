/* cases.h - runs each case of a test program in a process of its own, and looks for leaks. */
#pragma once

#include <malloc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <weft/weft.h>

#include "check.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SOON weft_after(5 * WEFT_MILLISECOND)

struct test_case {
	const char *name;
	void (*run)(void);
};

/* clang-format off */
#define CASE(function) { #function, function }
/* clang-format on */

/* The blocks that libweft has taken from malloc and not given back; see allocations.c. */
long live_allocations(void);
/* Makes one later allocation of libweft's fail, after `successes` that do not. */
void fail_allocation_after(long successes);

/* Long enough, on a quiet machine, for other tasks to park. No case depends on it to pass. */
static inline void let_others_park(void)
{
	EQ(weft_sleep(5 * WEFT_MILLISECOND), 0);
}

static inline weft_chan *new_chan(size_t element_size, size_t capacity)
{
	weft_chan *chan;

	EQ(weft_chan_new(&chan, element_size, capacity), 0);
	return chan;
}

static inline weft_context *new_context(weft_context *parent)
{
	weft_context *context;

	EQ(weft_context_new(&context, parent, WEFT_FOREVER), 0);
	return context;
}

static inline weft_task *spawn_in(weft_context *context, weft_task_function *function,
				  void *argument)
{
	weft_task *task;

	EQ(weft_spawn(&task, function, argument, &(struct weft_options){ .context = context }), 0);
	return task;
}

static inline weft_task *spawn(weft_task_function *function, void *argument)
{
	return spawn_in(NULL, function, argument);
}

static inline long result_of(weft_task *task)
{
	void *result;

	EQ(weft_join(task, &result, WEFT_FOREVER), 0);
	return (long)result;
}

static inline bool is_virtual_thread(void)
{
	return gettid() > 1 << 22;
}

static inline void run_case(const struct test_case *test)
{
	test->run();
	/* Detached work, and the threads for alarms and descriptors, take a while to end. */
	for (long patience = now_ms() + 20000; live_allocations() && now_ms() < patience;)
		sleep_ms(5);
	EQ(live_allocations(), 0);
	_exit(0);
}

/* Runs the case that is named, or all of them side by side. */
static inline int run_cases(const struct test_case *cases, size_t count, const char *only)
{
	pid_t children[count];
	int failures = 0, ran = 0;

	for (size_t i = 0; i < count; i++) {
		children[i] = only && strcmp(only, cases[i].name) != 0 ? -1 : OK(fork());
		if (!children[i]) {
			alarm(100);
			run_case(&cases[i]);
		}
	}
	for (size_t i = 0; i < count; i++) {
		int status = children[i] > 0 ? reap(children[i]) : 0;

		if (status)
			fprintf(stderr, "%s: failed with status %d\n", cases[i].name, status);
		failures += status != 0;
		ran += children[i] > 0;
	}
	return failures || !ran;
}

#define RUN_CASES(...)                                                            \
	int main(int argc, char **argv)                                           \
	{                                                                         \
		static const struct test_case cases[] = { __VA_ARGS__ };          \
		return run_cases(cases, COUNT(cases), argc > 1 ? argv[1] : NULL); \
	}
