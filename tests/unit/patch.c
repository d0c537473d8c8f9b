/* Patches live code in this process: that of patch_sites.S, with counting_entry.S as the stub. */
#include <sched.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/patch/code.h"
#include "arch/patch/patch.h"
#include "unit.h"

enum { RACED = 200, RACED_BYTES = 256, RACED_SITE = 6, RUNNERS = 2 };

typedef long function(int argument);
extern function with_island, with_detour, long_entry, too_tight;
extern const char with_island_site[], with_detour_site[], long_entry_site[], too_tight_site[],
	raced[];
extern _Atomic uint64_t diverted_calls;

static const char *_Atomic being_patched = raced;
static _Atomic uint64_t runs, wrong_results;

static void trap(const char *site)
{
	patch_trapped_site((uintptr_t)site, SYS_getpid);
}

static bool is_diverted(function *call)
{
	uint64_t before = diverted_calls;

	assert_int_equal(call(0), getpid());
	return diverted_calls != before;
}

TEST(a_site_near_padding_jumps_through_it)
{
	assert_false(is_diverted(with_island));
	trap(with_island_site);
	assert_true(is_diverted(with_island));
	assert_int_equal(patch_original_address((uintptr_t)with_island_site + 3), with_island_site);
}

TEST(a_detour_keeps_the_syscall_and_the_meaning_of_what_it_moves)
{
	const char *start = (const char *)with_detour + 1;
	int32_t distance;

	trap(with_detour_site);
	assert_true(is_diverted(with_detour));
	assert_int_equal(with_detour(1), 7);
	assert_memory_equal(with_detour_site, "\x0f\x05", 2);

	memcpy(&distance, start + 1, sizeof(distance));
	uintptr_t trampoline = (uintptr_t)start + 5 + distance;

	assert_int_equal(patch_original_address(trampoline), start);
	assert_int_equal(patch_original_address(trampoline + 8), start + 8);
	assert_int_equal(patch_original_address(trampoline + 14), with_detour_site);
}

TEST(a_function_keeps_its_first_instruction)
{
	trap(long_entry_site);
	assert_false(is_diverted(long_entry));
}

TEST(a_withdrawn_patch_returns_at_the_next_trap)
{
	uintptr_t page = (uintptr_t)with_detour / PAGE_BYTES * PAGE_BYTES;

	for (int round = 0; round < 3; round++) {
		trap(with_detour_site);
		assert_true(is_diverted(with_detour));
		patch_begin_change(page, PAGE_BYTES, round == 1);
		trap(with_detour_site);
		assert_false(is_diverted(with_detour));
		patch_end_change(page, PAGE_BYTES);
	}
	trap(with_detour_site);
}

static void keep_report(const struct site_report *site, void *kept)
{
	*(struct site_report *)kept = *site;
}

TEST(a_site_without_room_is_left_alone_and_reported)
{
	struct site_report report = { 0 };

	trap(too_tight_site);
	trap(too_tight_site);
	assert_false(is_diverted(too_tight));
	patch_report(keep_report, &report);
	assert_int_equal(report.address, too_tight_site);
	assert_int_equal(report.traps, 2);
}

static void *keep_calling(void *unused)
{
	pid_t pid = getpid();

	for (const char *code; (code = being_patched); runs++)
		wrong_results += ((function *)code)(0) != pid;
	return unused;
}

TEST(threads_may_run_a_site_while_it_is_patched)
{
	pthread_t runners[RUNNERS];

	start_threads(runners, RUNNERS, keep_calling);
	for (const char *code = raced; code < raced + RACED * RACED_BYTES; code += RACED_BYTES) {
		being_patched = code;
		for (uint64_t before = runs; runs <= before + RUNNERS;)
			sched_yield();
		trap(code + RACED_SITE);
	}
	being_patched = NULL;
	join_threads(runners, RUNNERS);
	assert_int_equal(wrong_results, 0);
	for (size_t i = 0; i < RACED; i++)
		assert_true(is_diverted((function *)(raced + i * RACED_BYTES)));
}

TEST(no_page_is_left_writable_and_executable)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[1024];

	assert_non_null(maps);
	while (fgets(line, sizeof(line), maps))
		assert_null(strstr(line, " rwx"));
	fclose(maps);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_site_near_padding_jumps_through_it),
		cmocka_unit_test(a_detour_keeps_the_syscall_and_the_meaning_of_what_it_moves),
		cmocka_unit_test(a_function_keeps_its_first_instruction),
		cmocka_unit_test(a_withdrawn_patch_returns_at_the_next_trap),
		cmocka_unit_test(a_site_without_room_is_left_alone_and_reported),
		cmocka_unit_test(threads_may_run_a_site_while_it_is_patched),
		cmocka_unit_test(no_page_is_left_writable_and_executable),
	};

	code_prepare_for_threads();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
