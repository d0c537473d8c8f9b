/* cases.h - runs each case of a test program in a process of its own, and looks for leaks. */
#pragma once

#include <malloc.h>
#ifndef __cplusplus
#include <stdatomic.h>
#include <stdbool.h>
#endif
#include <weft/weft.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "check.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SOON weft_after(5 * WEFT_MILLISECOND)

#ifdef __SANITIZE_THREAD__
#define CHECKS_RACES true
#else
#define CHECKS_RACES false
#endif
#ifdef __SANITIZE_ADDRESS__
#define IS_SANITIZED true
#else
#define IS_SANITIZED CHECKS_RACES
#endif

/* ThreadSanitizer gives each task a thread, and each thread a megabyte. */
#define CROWD(count) (CHECKS_RACES ? (count) / 10 : (count))

static inline bool expects_active(void)
{
	return !IS_SANITIZED && !getenv("EXPECT_DORMANT");
}

struct test_case {
	const char *name;
	void (*run)(void);
	bool applies;
};

/* clang-format off */
#define CASE_IF(condition, function) { #function, function, condition }
#define CASE(function) CASE_IF(true, function)
/* clang-format on */

/* The blocks that libweft has taken from malloc and not given back; see allocations.c. */
long live_allocations(void) __asm__("live_allocations");
/* Makes one later allocation of libweft's fail, after `successes` that do not. */
void fail_allocation_after(long successes) __asm__("fail_allocation_after");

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
	struct weft_options options;
	weft_task *task;

	memset(&options, 0, sizeof(options));
	options.context = context;
	EQ(weft_spawn(&task, function, argument, &options), 0);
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
	EQ(weft_active(), expects_active());
	/* Detached work, and the threads for alarms and descriptors, take a while to end. */
	for (long patience = now_ms() + 20000; live_allocations() && now_ms() < patience;)
		sleep_ms(5);
	EQ(live_allocations(), 0);
#ifdef __SANITIZE_ADDRESS__
	__lsan_do_leak_check();
#endif
	_exit(0);
}

/* Runs the case that is named, or all of them side by side. */
static inline int run_cases(const struct test_case *cases, size_t count, const char *only)
{
	pid_t children[count];
	int failures = 0, ran = 0;

	for (size_t i = 0; i < count; i++) {
		bool is_chosen = cases[i].applies && (!only || !strcmp(only, cases[i].name));

		children[i] = is_chosen ? OK(fork()) : -1;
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
		const struct test_case cases[] = { __VA_ARGS__ };                 \
		return run_cases(cases, COUNT(cases), argc > 1 ? argv[1] : NULL); \
	}
