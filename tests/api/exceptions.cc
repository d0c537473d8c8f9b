/* A generator and its consumer each have exceptions of their own. */
#include <exception>

#include "cases.h"

enum side { GENERATOR, CONSUMER };
static bool destroyed[2];

struct failure {
	side owner;

	~failure()
	{
		destroyed[owner] = true;
	}
};

static void yield_in_catch(weft_gen *gen, void *)
{
	EQ(std::current_exception() == nullptr, true);
	try {
		throw failure{ GENERATOR };
	} catch (const failure &caught) {
		weft_gen_yield(gen, nullptr);
		EQ(destroyed[GENERATOR], false);
		EQ(caught.owner, GENERATOR);
	}
}

static weft_gen *new_gen(weft_gen_function *function)
{
	weft_gen *gen;

	EQ(weft_gen_new(&gen, function, nullptr, 0), 0);
	return gen;
}

static void finish(weft_gen *gen)
{
	weft_gen_free(gen);
	EQ(destroyed[GENERATOR] && destroyed[CONSUMER], true);
	EQ(std::current_exception() == nullptr, true);
}

static void the_generator_catches_first()
{
	weft_gen *gen = new_gen(yield_in_catch);

	EQ(weft_gen_next(gen, nullptr), 0);
	try {
		throw failure{ CONSUMER };
	} catch (const failure &caught) {
		EQ(weft_gen_next(gen, nullptr), -EPIPE);
		EQ(destroyed[CONSUMER], false);
		EQ(caught.owner, CONSUMER);
	}
	finish(gen);
}

static void *resume(void *gen)
{
	EQ(weft_gen_next(static_cast<weft_gen *>(gen), nullptr), -EPIPE);
	return nullptr;
}

static void the_consumer_catches_first_and_another_thread_goes_on()
{
	weft_gen *gen = new_gen(yield_in_catch);

	try {
		throw failure{ CONSUMER };
	} catch (const failure &) {
		EQ(weft_gen_next(gen, nullptr), 0);
	}
	EQ(destroyed[GENERATOR], false);
	EQ(std::current_exception() == nullptr, true);
	result_of(spawn(resume, gen));
	finish(gen);
}

struct yields_at_the_end {
	weft_gen *gen;

	~yields_at_the_end()
	{
		weft_gen_yield(gen, nullptr);
		EQ(std::uncaught_exceptions(), 1);
	}
};

static void yield_while_unwinding(weft_gen *gen, void *)
{
	try {
		yields_at_the_end guard{ gen };

		throw failure{ GENERATOR };
	} catch (const failure &) {
	}
}

static void unwinding_in_the_generator_does_not_show_outside()
{
	weft_gen *gen = new_gen(yield_while_unwinding);

	EQ(weft_gen_next(gen, nullptr), 0);
	EQ(std::uncaught_exceptions(), 0);
	weft_gen_free(gen);
	EQ(destroyed[GENERATOR], true);
}

RUN_CASES(CASE(the_generator_catches_first),
	  CASE(the_consumer_catches_first_and_another_thread_goes_on),
	  CASE(unwinding_in_the_generator_does_not_show_outside))
