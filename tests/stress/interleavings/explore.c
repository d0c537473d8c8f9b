#include "explore.h"

#include <stdio.h>
#include <stdlib.h>

#include "arch/context.h"
#include "base/clock.h"

enum { MOST_ACTORS = 8, MOST_CHOICES = 4096, STACK_BYTES = 65536 };
enum actor_state { NEW, READY, SPINNING, ASLEEP, FINISHED };

static struct actor {
	void (*main)(void *cpu);
	void *cpu, *sp;
	enum actor_state state;
	_Atomic uint32_t *word;
	int64_t deadline;
	_Alignas(16) char stack[STACK_BYTES];
} actors[MOST_ACTORS], *running;
static unsigned actor_count;
static void *explorer_sp;
static int64_t began, now;

/* The schedule, as the choices made so far. The next one differs in the last that has an option. */
static struct {
	uint8_t taken, options;
} choices[MOST_CHOICES];
static unsigned depth, known_depth, preemptions_left;
static const struct scenario *current;

void explore_require(bool holds, const char *what)
{
	if (holds)
		return;
	printf("%s: %s\nschedule:", current->name, what);
	for (unsigned i = 0; i < depth; i++)
		if (choices[i].taken)
			printf(" %u:%u", i, choices[i].taken);
	putchar('\n');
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
	running->state = state;
	arch_switch_stack(&running->sp, explorer_sp, 0);
}

static void release_spinners(void)
{
	for (struct actor *a = actors; a < actors + actor_count; a++)
		if (a->state == SPINNING && a != running)
			a->state = READY;
}

void explore_step(void)
{
	struct actor *others[MOST_ACTORS];

	if (running && preemptions_left && list_others(others) && choose(2)) {
		preemptions_left--;
		give_way(READY);
	}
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
		cpu_install(running->cpu);
		if (is_new)
			arch_call_on_stack(&explorer_sp, running->stack + STACK_BYTES, start_actor,
					   running);
		else
			arch_switch_stack(&explorer_sp, running->sp, 0);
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
	do {
		depth = actor_count = 0;
		began = now = SECOND;
		preemptions_left = scenario->preemptions;
		scenario->set_up();
		run_until_rest();
		scenario->check();
		schedules++;
	} while (next_schedule());
	return schedules;
}
