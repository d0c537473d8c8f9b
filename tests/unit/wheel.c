/* The timing wheel, against a plain array of deadlines. */
#include "base/wheel.h"
#include "unit.h"

enum { TIMERS = 300, STEPS = 40000, TICK = 1 << WHEEL_TICK_SHIFT };

static struct wheel wheel;
static struct timer timers[TIMERS];
static bool armed[TIMERS];
static int64_t now;
static unsigned fired;

static int reset(void **state __attribute__((unused)))
{
	wheel = (struct wheel){ 0 };
	memset(timers, 0, sizeof(timers));
	memset(armed, 0, sizeof(armed));
	now = fired = 0;
	return 0;
}

static void arm(size_t i, int64_t expiry)
{
	wheel_add(&wheel, &timers[i], expiry);
	armed[i] = true;
}

static void note(struct timer *timer)
{
	assert_true(armed[timer - timers]);
	assert_null(timer->wheel);
	armed[timer - timers] = false;
	fired++;
}

static void note_if_due(struct timer *timer)
{
	assert_true(timer->expiry <= now);
	note(timer);
}

static void advance_to(int64_t time)
{
	now = time;
	wheel_advance(&wheel, now, note_if_due);
	for (size_t i = 0; i < TIMERS; i++) {
		if (armed[i]) {
			assert_true(timers[i].expiry > now - TICK);
			assert_true(wheel_due(&wheel) - TICK < timers[i].expiry);
		}
	}
}

/* As likely to be nanoseconds as hours, so that every level is used. */
static int64_t random_span(uint64_t *seed, unsigned most_bits)
{
	unsigned bits = next_random(seed) % most_bits;

	return (int64_t)(next_random(seed) % (1UL << bits));
}

TEST(timers_fire_once_never_early_and_within_a_tick)
{
	uint64_t seed = 1;

	for (unsigned step = 0; step < STEPS; step++) {
		size_t i = next_random(&seed) % TIMERS;

		if (armed[i]) {
			timer_cancel(&timers[i]);
			armed[i] = false;
		} else {
			arm(i, now + random_span(&seed, 62));
		}
		advance_to(now + random_span(&seed, step % 64 ? 24 : 50));
	}
	assert_true(fired > STEPS / 4);
}

TEST(sleeping_until_due_reaches_a_far_timer_in_few_steps)
{
	const int64_t a_year = 365L * 24 * 3600 * 1000000000 + 12345;
	unsigned steps = 0;

	arm(0, a_year);
	for (; armed[0]; steps++)
		advance_to(wheel_due(&wheel));
	assert_in_range(steps, 1, WHEEL_LEVELS);
	assert_in_range(now, a_year, a_year + TICK - 1);
	assert_int_equal(wheel_due(&wheel), NEVER);
}

TEST(past_deadlines_fire_at_once_however_many)
{
	advance_to(1000L * TICK);
	for (size_t i = 0; i < TIMERS; i++)
		arm(i, (int64_t)i - 5);
	advance_to(now);
	assert_int_equal(fired, TIMERS);
}

TEST(a_timer_without_a_deadline_stays_until_it_is_cancelled)
{
	arm(0, NEVER);
	advance_to(NEVER / 2);
	assert_int_equal(fired, 0);
	assert_ptr_equal(LOAD(&timers[0].wheel, relaxed), &wheel);
	timer_cancel(&timers[0]);
	assert_int_equal(wheel_due(&wheel), NEVER);
}

/* A second reading of the clock would make the time until a timer negative. */
static void the_time_left_comes_from_one_reading(void **state __attribute__((unused)))
{
	assert_int_equal(MAX(TICK + 1 - (now += TICK), 0), 1);
	assert_int_equal(MIN(NEVER, now += TICK), 2 * TICK);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(timers_fire_once_never_early_and_within_a_tick, reset),
		cmocka_unit_test_setup(sleeping_until_due_reaches_a_far_timer_in_few_steps, reset),
		cmocka_unit_test_setup(the_time_left_comes_from_one_reading, reset),
		cmocka_unit_test_setup(past_deadlines_fire_at_once_however_many, reset),
		cmocka_unit_test_setup(a_timer_without_a_deadline_stays_until_it_is_cancelled,
				       reset),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
