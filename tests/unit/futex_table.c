/* The table of futex waiters. */
#include "syscall/futex/futex_table.h"
#include "arch/user.h"
#include "unit.h"

enum { WORDS = 50000, PER_WORD = 3, WAITERS = 3, RACES = 50000 };

static uint32_t words[WORDS];
static struct futex_waiter waiters[PER_WORD][WORDS];
static _Atomic unsigned withdrawn, finished;

long user_load32(const uint32_t *word)
{
	return *word;
}

static void wait_on(uint32_t *word, struct futex_waiter *waiter)
{
	struct futex_part *part = futex_lock(word);

	futex_enqueue(part, waiter, word);
	futex_unlock(part);
}

static struct futex_waiter *wake_one(uint32_t *word)
{
	struct futex_part *part = futex_lock(word);
	struct futex_waiter *waiter = futex_next(part, word, NULL);

	if (waiter) {
		futex_dequeue(part, waiter);
		STORE(&waiter->word, NULL, release);
	}
	futex_unlock(part);
	return waiter;
}

static void move_one(uint32_t *from, uint32_t *to)
{
	struct futex_part *parts[2];

	futex_lock_pair(from, to, -1, parts);

	struct futex_waiter *waiter = futex_next(parts[0], from, NULL);

	if (waiter) {
		futex_dequeue(parts[0], waiter);
		futex_enqueue(parts[1], waiter, to);
	}
	futex_unlock_pair(parts);
}

TEST(each_word_keeps_its_order_of_arrival_while_the_table_grows)
{
	for (size_t turn = 0; turn < PER_WORD; turn++)
		for (size_t i = 0; i < WORDS; i++)
			wait_on(&words[i], &waiters[turn][i]);
	for (size_t i = 0; i < WORDS; i++) {
		struct futex_part *part = futex_lock(&words[i]);

		assert_ptr_equal(futex_next(part, &words[i], &waiters[0][i]), &waiters[1][i]);
		futex_unlock(part);
		for (size_t turn = 0; turn < PER_WORD; turn++)
			assert_ptr_equal(wake_one(&words[i]), &waiters[turn][i]);
		assert_null(wake_one(&words[i]));
	}
}

TEST(a_waiter_withdraws_from_the_middle_but_not_once_woken)
{
	for (size_t turn = 0; turn < PER_WORD; turn++)
		wait_on(words, waiters[turn]);
	assert_true(futex_withdraw(waiters[1]));
	assert_ptr_equal(wake_one(words), waiters[0]);
	assert_false(futex_withdraw(waiters[0]));
	assert_ptr_equal(wake_one(words), waiters[2]);
	assert_null(wake_one(words));
}

/* So many pairs include some in one part, and both lock orders. */
TEST(a_moved_waiter_is_found_at_its_new_word)
{
	for (size_t i = 0; i < WORDS; i++) {
		wait_on(words, waiters[0]);
		move_one(words, &words[i]);
		assert_ptr_equal(waiters[0]->word, &words[i]);
		assert_true(futex_withdraw(waiters[0]));
		assert_null(wake_one(&words[i]));
	}
}

static void *wait_and_give_up(void *index)
{
	struct futex_waiter *waiter = waiters[(long)index];

	for (unsigned i = 0; i < RACES; i++) {
		wait_on(words, waiter);
		withdrawn += futex_withdraw(waiter) != NULL;
	}
	finished++;
	return NULL;
}

TEST(a_wait_ends_once_when_timeout_requeue_and_wake_race)
{
	pthread_t threads[WAITERS];
	unsigned woken = 0;

	start_threads(threads, WAITERS, wait_and_give_up);
	while (finished < WAITERS) {
		move_one(&words[0], &words[1]);
		woken += wake_one(&words[1]) != NULL;
	}
	join_threads(threads, WAITERS);
	assert_int_equal(woken + withdrawn, WAITERS * RACES);
	assert_null(wake_one(&words[0]));
	assert_null(wake_one(&words[1]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_word_keeps_its_order_of_arrival_while_the_table_grows),
		cmocka_unit_test(a_waiter_withdraws_from_the_middle_but_not_once_woken),
		cmocka_unit_test(a_moved_waiter_is_found_at_its_new_word),
		cmocka_unit_test(a_wait_ends_once_when_timeout_requeue_and_wake_race),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
