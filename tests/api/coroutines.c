/* Generators and stackless coroutines. */
#include <execinfo.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "cases.h"

static long progress, cleanups;

static int descend(weft_gen *gen, long depth)
{
	volatile char ballast[512] = { 1 };

	progress++;
	return (depth && descend(gen, depth - 1)) || weft_gen_yield(gen, (void *)depth) ||
	       !ballast[0];
}

static void count_from_the_depths(weft_gen *gen, void *depth)
{
	void *frames[8];

	CHECK(backtrace(frames, COUNT(frames)), <, 5 + IS_SANITIZED); /* it wraps the call */
	EQ(weft_gen_next(gen, NULL), -EBUSY);
	cleanups += descend(gen, (long)depth);
}

static weft_gen *new_gen(weft_gen_function *function, void *argument, size_t stack_size)
{
	weft_gen *gen;

	EQ(weft_gen_new(&gen, function, argument, stack_size), 0);
	return gen;
}

static long next(weft_gen *gen)
{
	void *value;
	int error = weft_gen_next(gen, &value);

	return error ? error : (long)value;
}

static void a_generator_is_lazy_and_yields_from_any_depth(void)
{
	weft_gen *gen = new_gen(count_from_the_depths, (void *)5000, 8 << 20);

	EQ(progress, 0);
	EQ(weft_gen_yield(gen, NULL), -EINVAL);
	for (long i = 0; i <= 5000; i++)
		EQ(next(gen), i);
	EQ(next(gen), -EPIPE);
	EQ(next(gen), -EPIPE);
	weft_gen_free(gen);
	EQ(cleanups, 0);
	EQ(weft_gen_new(&gen, count_from_the_depths, NULL, SIZE_MAX), -EINVAL);
}

static void count_regardless(weft_gen *gen, void *unused __attribute__((unused)))
{
	for (long i = 0;; i++)
		weft_gen_yield(gen, (void *)i);
}

static void an_abandoned_generator_cleans_up(void)
{
	weft_gen_free(new_gen(count_from_the_depths, NULL, 0));
	EQ(progress, 0);
	for (int i = 1; i <= 4; i++) {
		weft_gen *gen =
			new_gen(i % 2 ? count_from_the_depths : count_regardless, (void *)3, 0);

		EQ(next(gen), 0);
		weft_gen_free(gen);
		EQ(cleanups, (i + 1) / 2);
		FAILS(msync((char *)gen - (uintptr_t)gen % 4096, 1, MS_ASYNC), ENOMEM);
	}
}

static void a_generator_has_a_guard(void)
{
	pid_t child = OK(fork());

	if (!child) {
		OK(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }));

		weft_gen *gen = new_gen(count_from_the_depths, (void *)600, 0);

		new_gen(count_regardless, NULL, 0); /* memory below, to run into */
		_exit((int)next(gen));
	}
	EQ(reap(child), -SIGSEGV);
}

static void double_slowly(weft_gen *gen, void *inner)
{
	for (long value; (value = next(inner)) >= 0 && !weft_sleep(WEFT_MICROSECOND);)
		if (weft_gen_yield(gen, (void *)(2 * value)))
			return;
}

static void *take_one(void *gen)
{
	return (void *)next(gen);
}

static void generators_nest_park_and_change_hands(void)
{
	weft_gen *inner = new_gen(count_regardless, NULL, 0);
	weft_gen *outer = new_gen(double_slowly, inner, 0);

	for (long i = 0; i < 100; i++)
		EQ(i % 2 ? next(outer) : result_of(spawn(take_one, outer)), 2 * i);
	weft_gen_free(outer);
	weft_gen_free(inner);
}

struct errand {
	weft_chan *chan;
	weft_future *future;
	int fd;
	int64_t began;
	long number;
	void *value;
	struct weft_case cases[2];
};

static int await_each_kind(weft_coro *coro, void *frame)
{
	struct errand *e = frame;
	int result;

	WEFT_CORO_BEGIN(coro);
	EQ((uintptr_t)frame % _Alignof(max_align_t), 0);
	e->began = weft_now();
	WEFT_CORO_SLEEP(coro, result, WEFT_MILLISECOND);
	EQ(result, 0);
	CHECK(weft_now() - e->began, >=, WEFT_MILLISECOND);
	WEFT_CORO_AWAIT(coro, result, weft_case_readable(e->fd), SOON);
	EQ(result, -ETIMEDOUT);
	WEFT_CORO_SELECT(coro, result, e->cases, WEFT_SELECT_MAX + 65537, WEFT_FOREVER);
	EQ(result, -EINVAL);
	WEFT_CORO_AWAIT(coro, result, weft_case_recv(e->chan, &e->number), WEFT_FOREVER);
	EQ(result, 0);
	e->cases[0] = weft_case_recv(e->chan, NULL);
	e->cases[1] = weft_case_readable(e->fd);
	WEFT_CORO_SELECT(coro, result, e->cases, 2, weft_after(3600 * WEFT_SECOND));
	EQ(result, 1);
	WEFT_CORO_AWAIT(coro, result, weft_case_await(e->future, &e->value), WEFT_FOREVER);
	EQ(result, 0);
	e->number += (long)e->value + get(e->fd);
	weft_coro_set_value(coro, (void *)e->number);
	WEFT_CORO_AWAIT(coro, result, weft_case_send(e->chan, &e->number), WEFT_FOREVER);
	EQ(result, -EPIPE);
	WEFT_CORO_END(coro);
	return 0;
}

static void a_coroutine_awaits_each_kind_of_thing(void)
{
	struct errand errand = { .chan = new_chan(sizeof(long), 0) };
	weft_promise *promise;
	weft_future *done;
	void *value;
	int ends[2];

	OK(pipe(ends));
	errand.fd = ends[0];
	EQ(weft_promise_new(&promise, &errand.future), 0);
	EQ(weft_coro_spawn(&done, await_each_kind, &errand, sizeof(errand), NULL), 0);
	EQ(weft_chan_send(errand.chan, &(long){ 100 }, WEFT_FOREVER), 0);
	let_others_park();
	put(ends[1], 3);
	let_others_park();
	weft_promise_resolve(promise, (void *)20);
	while (OK(poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, 0)))
		let_others_park();
	weft_chan_close(errand.chan);
	EQ(weft_await(done, &value, WEFT_FOREVER), 0);
	EQ(value, 123);
	weft_future_free(done);
	weft_future_free(errand.future);
	weft_chan_free(errand.chan);
}

static int sleep_until_cancelled(weft_coro *coro, void *unused __attribute__((unused)))
{
	int result;

	WEFT_CORO_BEGIN(coro);
	WEFT_CORO_SLEEP(coro, result, 3600 * WEFT_SECOND);
	EQ(result, -ECANCELED);
	WEFT_CORO_AWAIT(coro, result, weft_case_recv(NULL, NULL), WEFT_FOREVER);
	EQ(result, -ECANCELED);
	WEFT_CORO_AWAIT(coro, result, weft_case_cancelled(weft_context_current()), WEFT_FOREVER);
	WEFT_CORO_END(coro);
	return result;
}

static void coroutines_are_cancelled(void)
{
	static weft_future *futures[10000];
	weft_context *context = new_context(NULL);

	for (size_t i = 0; i < COUNT(futures); i++)
		EQ(weft_coro_spawn(&futures[i], sleep_until_cancelled, NULL, 0, context), 0);
	weft_context_cancel(context, -EIO);
	weft_context_free(context);
	for (size_t i = 0; i < COUNT(futures); i++) {
		EQ(weft_await(futures[i], NULL, WEFT_FOREVER), -EIO);
		weft_future_free(futures[i]);
	}
}

static int enter_and_sleep(weft_coro *coro, void *frame)
{
	char name[16];
	int result;

	OK(prctl(PR_GET_NAME, name));
	EQ(strcmp(name, "more than fifte"), 0);
	EQ((uintptr_t)frame % _Alignof(max_align_t), 0);
	WEFT_CORO_BEGIN(coro);
	weft_context *inner;

	EQ(weft_context_current(), *(weft_context **)frame);
	EQ(weft_context_new(&inner, weft_context_current(), SOON), 0);
	EQ(weft_context_enter(inner), 0);
	weft_context_free(inner);
	WEFT_CORO_SLEEP(coro, result, WEFT_FOREVER);
	WEFT_CORO_END(coro);
	return result;
}

static void a_coroutine_keeps_its_name_and_the_context_that_it_enters(void)
{
	struct weft_options options = { .name = "more than fifteen bytes",
					.flags = WEFT_INHERIT_CONTEXT };
	weft_context *context = new_context(NULL);
	weft_future *done;

	EQ(weft_context_enter(context), 0);
	EQ(weft_coro_spawn_with(&done, enter_and_sleep, &context, sizeof(context), &options), 0);
	EQ(weft_await(done, NULL, WEFT_FOREVER), -ECANCELED);
	weft_future_free(done);
	options.stack_size = 1;
	EQ(weft_coro_spawn_with(&done, enter_and_sleep, NULL, 0, &options), -EINVAL);
	EQ(weft_context_enter(NULL), 0);
	weft_context_free(context);
}

struct sleeper {
	weft_chan *gate;
	weft_waitgroup *waitgroup;
};

static int wait_at_gate(weft_coro *coro, void *frame)
{
	struct sleeper *sleeper = frame;
	int result;

	WEFT_CORO_BEGIN(coro);
	weft_waitgroup_done(sleeper->waitgroup);
	WEFT_CORO_AWAIT(coro, result, weft_case_recv(sleeper->gate, NULL), WEFT_FOREVER);
	EQ(result, -EPIPE);
	WEFT_CORO_END(coro);
	return weft_waitgroup_done(sleeper->waitgroup);
}

static void a_million_coroutines_fit_in_256_mb(void)
{
	enum { MILLION = 1000000 };
	struct sleeper sleeper = { .gate = new_chan(0, 0) };
	struct rusage usage;

	EQ(weft_waitgroup_new(&sleeper.waitgroup), 0);
	EQ(weft_waitgroup_add(sleeper.waitgroup, MILLION), 0);
	for (int i = 0; i < MILLION; i++)
		EQ(weft_coro_spawn(NULL, wait_at_gate, &sleeper, sizeof(sleeper), NULL), 0);
	EQ(weft_waitgroup_wait(sleeper.waitgroup, WEFT_FOREVER), 0);
	OK(getrusage(RUSAGE_SELF, &usage));
	CHECK(usage.ru_maxrss * 1024, <=, 256 * MILLION);
	EQ(weft_waitgroup_add(sleeper.waitgroup, MILLION), 0);
	weft_chan_close(sleeper.gate);
	EQ(weft_waitgroup_wait(sleeper.waitgroup, WEFT_FOREVER), 0);
	weft_waitgroup_free(sleeper.waitgroup);
	weft_chan_free(sleeper.gate);
}

RUN_CASES(CASE(a_generator_is_lazy_and_yields_from_any_depth),
	  CASE(an_abandoned_generator_cleans_up), CASE_IF(!IS_SANITIZED, a_generator_has_a_guard),
	  CASE(generators_nest_park_and_change_hands), CASE(a_coroutine_awaits_each_kind_of_thing),
	  CASE(coroutines_are_cancelled),
	  CASE(a_coroutine_keeps_its_name_and_the_context_that_it_enters),
	  CASE_IF(!IS_SANITIZED, a_million_coroutines_fit_in_256_mb))
