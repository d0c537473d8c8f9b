/* The table of settings. */
#include "base/options.h"
#include "unit.h"

static bool parse(const char *name, const char *value, struct options *into)
{
	for (size_t i = 0; i < option_count; i++)
		if (strcmp(option_specs[i].name, name) == 0)
			return option_parse(&option_specs[i], value, into);
	fail_msg("there is no option %s", name);
	return false;
}

TEST(values_are_taken_as_people_type_them)
{
	struct options got = { 0 };

	assert_true(parse("carriers", " 012\r\n", &got));
	assert_int_equal(got.carriers, 12);
	assert_true(parse("carriers", "1024", &got));
	assert_int_equal(got.carriers, 1024);
	assert_true(parse("carriers", "Auto", &got));
	assert_int_equal(got.carriers, 0);
	assert_true(parse("io", "IO_URING", &got));
	assert_int_equal(got.io, IO_URING);
	assert_true(parse("io", "\tEpoll ", &got));
	assert_int_equal(got.io, IO_EPOLL);
	assert_true(parse("require", "Yes", &got));
	assert_true(got.require);
	assert_true(parse("require", "OFF", &got));
	assert_false(got.require);
}

TEST(no_limit_on_threads_differs_from_the_default)
{
	struct options got = { 0 };

	assert_true(parse("max-threads", "Unlimited", &got));
	assert_int_equal(got.max_threads, UNLIMITED_THREADS);
	assert_true(parse("max-threads", "auto", &got));
	assert_int_equal(got.max_threads, 0);
}

TEST(a_wrong_count_changes_nothing)
{
	static const char *const wrong[] = {
		"",    "0",   "-1",  "1025",	   "4x",
		"1 2", "2.5", "0x4", "4294967297", "18446744073709551617"
	};
	struct options got = { .carriers = 3 };

	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		assert_false(parse("carriers", wrong[i], &got));
		assert_int_equal(got.carriers, 3);
	}
}

TEST(every_option_refuses_nonsense_and_huge_values)
{
	static const struct options untouched;
	static struct options got;
	static char huge[100000];

	memset(huge, '1', sizeof(huge) - 1);
	for (size_t i = 0; i < option_count; i++) {
		bool takes_any_text = !option_specs[i].parse;

		assert_int_equal(option_parse(&option_specs[i], "nonsense", &got), takes_any_text);
		assert_int_equal(option_parse(&option_specs[i], huge, &got), takes_any_text);
		assert_memory_equal(&got, &untouched, sizeof(got));
	}
}

TEST(a_wrong_variable_leaves_the_others_in_force)
{
	options_import((char *[]){ "WEFT_IO_=uring", "WEFT_CARRIERS=many", "WEFT_IO=epoll",
				   "WEFT_REQUIRE=", "WEFT_STATS=1", NULL });
	assert_int_equal(options.carriers, 0);
	assert_int_equal(options.io, IO_EPOLL);
	assert_false(options.require);
	assert_true(options.stats);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(values_are_taken_as_people_type_them),
		cmocka_unit_test(no_limit_on_threads_differs_from_the_default),
		cmocka_unit_test(a_wrong_count_changes_nothing),
		cmocka_unit_test(every_option_refuses_nonsense_and_huge_values),
		cmocka_unit_test(a_wrong_variable_leaves_the_others_in_force),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
