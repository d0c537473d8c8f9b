#include "explore.h"

#include <stdio.h>
#include <stdlib.h>

#include "arch/context.h"
#include "base/clock.h"
#include "store_buffer.h"

enum { MOST_ACTORS = 8, MOST_CHOICES = 4096, MOST_PREEMPTIONS = 8, STACK_BYTES = 65536 };
enum actor_state { NEW, READY, SPINNING, ASLEEP, FINISHED };

#define CALLER ((char *)__builtin_return_address(0) - 1)

static struct actor {
	void (*main)(void *cpu);
	void *cpu, *sp;
	enum actor_state state;
	_Atomic uint32_t *word;
	int64_t deadline;
	struct store_buffer buffer;
	_Alignas(16) char stack[STACK_BYTES];
} actors[MOST_ACTORS], *running;
static unsigned actor_count;
static void *explorer_sp;
static int64_t began, now;

/* The schedule, as the choices made so far. The next one differs in the last that has an option. */
static struct {
	uint8_t taken, options;
} choices[MOST_CHOICES];
static unsigned depth, known_depth, preemptions_left, delays_left;
static const struct scenario *current;
/* For the report. The addresses are of code. */
static struct preemption {
	long actor;
	void *before, *delayed_from;
} preemptions[MOST_PREEMPTIONS];

void explore_require(bool holds, const char *what)
{
	if (holds)
		return;
	printf("%s: %s\nschedule:", current->name, what);
	for (unsigned i = 0; i < depth; i++)
		if (choices[i].taken)
			printf(" %u:%u", i, choices[i].taken);
	putchar('\n');
	for (struct preemption *p = preemptions;
	     p < preemptions + current->preemptions - preemptions_left; p++)
		printf("actor %ld is preempted before %p, with stores delayed from %p\n", p->actor,
		       p->before, p->delayed_from);
	exit(1);
}

static unsigned choose(unsigned options)
{
	if (options == 1)
		return 0;
	explore_require(depth < MOST_CHOICES, "the actors never come to rest");
	if (depth >= known_depth)
		choices[depth].taken = 0;
	choices[depth].options = options;
	return choices[depth++].taken;
}

static bool next_schedule(void)
{
	while (depth && choices[depth - 1].taken + 1 == choices[depth - 1].options)
		depth--;
	if (depth)
		choices[depth - 1].taken++;
	known_depth = depth;
	return depth;
}

static bool can_run(const struct actor *a)
{
	return a->state <= READY || (a->state == ASLEEP && a->deadline <= now);
}

static unsigned list_others(struct actor *list[])
{
	unsigned count = 0;

	for (struct actor *a = actors; a < actors + actor_count; a++)
		if (a != running && can_run(a))
			list[count++] = a;
	return count;
}

static void give_way(enum actor_state state)
{
	if (state != READY)
		explore_fence();
	running->state = state;
	arch_switch_stack(&running->sp, explorer_sp, 0);
}

static void release_spinners(void)
{
	for (struct actor *a = actors; a < actors + actor_count; a++)
		if (a->state == SPINNING && a != running)
			a->state = READY;
}

/* To delay a store that no load has overtaken would be the same as to stop before it. */
static void delay_some_stores(struct store_buffer *buffer)
{
	unsigned delayed = delays_left ? choose(buffer->overtaken + 1) : 0;

	store_buffer_commit(buffer, delayed ? buffer->overtaken - delayed : buffer->count);
	delays_left -= delayed > 0;
}

static void offer_preemption(void *code)
{
	struct actor *others[MOST_ACTORS];

	if (running && preemptions_left && list_others(others) && choose(2)) {
		struct store_buffer *buffer = &running->buffer;

		delay_some_stores(buffer);
		preemptions[current->preemptions - preemptions_left--] =
			(struct preemption){ running - actors, code,
					     buffer->count ? buffer->stores[0].code : NULL };
		give_way(READY);
	}
}

void explore_fence(void)
{
	if (running)
		store_buffer_drain(&running->buffer);
}

void explore_fence_all(void)
{
	for (struct actor *a = actors; a < actors + actor_count; a++)
		store_buffer_drain(&a->buffer);
}

void explore_step(void)
{
	offer_preemption(CALLER);
	explore_fence();
}

void explore_load(bool may_preempt)
{
	if (may_preempt)
		offer_preemption(CALLER);
	if (running)
		running->buffer.overtaken = running->buffer.count;
}

void explore_store(void *at, size_t size, bool may_preempt)
{
	if (may_preempt)
		offer_preemption(CALLER);
	if (running && delays_left)
		store_buffer_add(&running->buffer, at, size, CALLER);
}

void explore_spin(void)
{
	give_way(SPINNING);
}

void explore_sleep(_Atomic uint32_t *word, uint32_t value, const struct timespec *deadline)
{
	explore_step();
	running->word = word;
	running->deadline = deadline ? time_from_timespec(*deadline) : NEVER;
	if (*word == value && running->deadline > now)
		give_way(ASLEEP);
}

void explore_wake(_Atomic uint32_t *word)
{
	explore_step();
	for (struct actor *a = actors; a < actors + actor_count; a++)
		if (a->state == ASLEEP && a->word == word)
			a->state = READY;
}

int64_t explore_now(void)
{
	return now;
}

void explore_pass_time(int64_t span)
{
	explore_step();
	now += span;
}

void explore_add(void (*actor)(void *), void *cpu)
{
	explore_require(actor_count < MOST_ACTORS, "there are too many kernel threads");
	struct actor *a = &actors[actor_count++];

	a->main = actor;
	a->cpu = cpu;
	a->state = NEW;
}

void explore_exit(void)
{
	if (running->buffer.overtaken)
		offer_preemption(CALLER);
	give_way(FINISHED);
	abort();
}

static long start_actor(void *actor)
{
	((struct actor *)actor)->main(((struct actor *)actor)->cpu);
	explore_exit();
}

static bool pass_time_to_next_deadline(void)
{
	int64_t next = NEVER;

	for (struct actor *a = actors; a < actors + actor_count; a++)
		if (a->state == ASLEEP)
			next = MIN(next, a->deadline);
	if (next - began > current->horizon)
		return false;
	now = next;
	return true;
}

static void run_until_rest(void)
{
	struct actor *ready[MOST_ACTORS];

	for (unsigned count; (count = list_others(ready)) || pass_time_to_next_deadline();) {
		running = count ? ready[choose(count)] : NULL;
		if (!running)
			continue;
		bool is_new = running->state == NEW;

		running->state = READY;
		store_buffer_show(&running->buffer);
		cpu_install(running->cpu);
		if (is_new)
			arch_call_on_stack(&explorer_sp, running->stack + STACK_BYTES, start_actor,
					   running);
		else
			arch_switch_stack(&explorer_sp, running->sp, 0);
		store_buffer_hide(&running->buffer);
		/* Spinners that freed each other could keep a third from ever running. */
		if (running->state != SPINNING || !list_others(ready))
			release_spinners();
	}
	running = NULL;
	for (struct actor *a = actors; a < actors + actor_count; a++)
		explore_require(a->state != SPINNING, "an actor spins for ever");
}

unsigned long explore(const struct scenario *scenario)
{
	unsigned long schedules = 0;

	current = scenario;
	known_depth = 0;
	WEFT_CHECK(scenario->preemptions <= MOST_PREEMPTIONS, "too many preemptions");
	do {
		depth = actor_count = 0;
		began = now = SECOND;
		preemptions_left = scenario->preemptions;
		delays_left = scenario->delays;
		scenario->set_up();
		run_until_rest();
		scenario->check();
		schedules++;
	} while (next_schedule());
	return schedules;
}
