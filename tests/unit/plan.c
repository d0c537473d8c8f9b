/* The patcher's decisions, on machine code that is never run. */
#include "arch/patch/plan.h"
#include "unit.h"

#define SYSCALL "\x0f\x05"
#define RET "\xc3"
#define NOP5 "\x0f\x1f\x44\x00\x00"
#define MOV_EAX "\xb8\x27\x00\x00\x00"
#define PUSH_15 "PPPPPPPPPPPPPPP"
#define XOR_EAX "\x31\xc0"

static uint8_t memory[512] __attribute__((aligned(64)));
#define AT(offset) ((uintptr_t)memory + (offset))

static struct span load(const char *code, size_t length)
{
	memcpy(memory, code, length);
	return (struct span){ AT(0), AT(length) };
}
#define CODE(bytes) load(bytes, sizeof(bytes) - 1)

static bool nowhere(uintptr_t address __attribute__((unused)))
{
	return false;
}

static bool everywhere(uintptr_t address __attribute__((unused)))
{
	return true;
}

TEST(only_a_whole_syscall_instruction_is_a_site)
{
	assert_true(plan_is_site(CODE(MOV_EAX SYSCALL RET), AT(5)));
	assert_false(plan_is_site(CODE("\xb8" SYSCALL "\x00\x00" RET), AT(1)));
	assert_false(plan_is_site(CODE("\x66" SYSCALL RET), AT(0)));
	assert_false(plan_is_site(CODE("\xcc" MOV_EAX SYSCALL), AT(6)));
	assert_false(plan_is_site(CODE(MOV_EAX "\x0f"), AT(5)));
}

TEST(an_island_is_dead_padding)
{
	struct span island;

	assert_true(plan_island(CODE(SYSCALL RET NOP5), AT(0), nowhere, &island));
	assert_int_equal(island.start, AT(3));
	assert_int_equal(island.end, AT(8));
	assert_true(plan_island(CODE("\xeb\x06" RET NOP5 SYSCALL), AT(8), nowhere, &island));
}

TEST(padding_that_may_run_is_no_island)
{
	struct span island;

	/* Fallen into; branched into; perhaps in a jump table; after a syscall that is now a jump.
	 */
	assert_false(plan_island(CODE(SYSCALL "\x50" NOP5), AT(0), nowhere, &island));
	assert_false(plan_island(CODE("\x74\x01" RET NOP5 SYSCALL), AT(8), nowhere, &island));
	assert_false(plan_island(CODE("\x50\xff\xe0" NOP5 SYSCALL), AT(8), nowhere, &island));
	assert_true(plan_island(CODE("\x50\xeb\x40" NOP5 SYSCALL), AT(8), nowhere, &island));
	assert_false(plan_island(CODE("\x50\xeb\x40" NOP5 SYSCALL), AT(8), everywhere, &island));
}

TEST(an_island_has_room_for_a_jump_and_is_in_reach)
{
	struct span island;

	assert_false(
		plan_island(CODE(SYSCALL "\x50" RET "\x0f\x1f\x40\x00"), AT(0), nowhere, &island));
	assert_true(plan_island(CODE(XOR_EAX RET NOP5), AT(128), nowhere, &island));
	assert_false(plan_island(CODE(XOR_EAX RET NOP5), AT(130), nowhere, &island));
}

TEST(a_detour_starts_at_the_nearest_long_instruction)
{
	struct detour detour;

	assert_true(plan_detour(CODE(MOV_EAX MOV_EAX XOR_EAX SYSCALL), AT(12), &detour));
	assert_int_equal(detour.start, AT(5));
	assert_int_equal(detour.count, 2);
	assert_memory_equal(detour.lengths, "\x05\x02", 2);
}

TEST(a_detour_reaches_over_a_run_of_short_instructions)
{
	struct detour detour;

	assert_true(plan_detour(CODE(MOV_EAX PUSH_15 SYSCALL), AT(20), &detour));
	assert_int_equal(detour.count, 16);
}

TEST(a_detour_does_not_start_across_a_cache_line)
{
	struct span code = CODE(PUSH_15 PUSH_15 PUSH_15 "PPPPPPPPPPPPP" MOV_EAX MOV_EAX SYSCALL);
	struct detour detour;

	assert_true(plan_detour(code, AT(68), &detour));
	assert_int_equal(detour.start, AT(58));
}

TEST(a_detour_moves_no_call_jump_or_padding)
{
	struct detour detour;

	assert_false(plan_detour(CODE(XOR_EAX SYSCALL), AT(2), &detour));
	assert_false(plan_detour(CODE(MOV_EAX "\xff\xd0" SYSCALL), AT(7), &detour));
	assert_false(plan_detour(CODE(MOV_EAX RET SYSCALL), AT(6), &detour));
	assert_false(plan_detour(CODE(MOV_EAX "\xe2\x10" SYSCALL), AT(7), &detour)); /* loop */
	assert_false(plan_detour(CODE(NOP5 SYSCALL), AT(5), &detour));
	assert_false(plan_detour(CODE(MOV_EAX PUSH_15 "\x50" SYSCALL), AT(21), &detour));
}

TEST(moved_instructions_keep_their_targets)
{
	/* cmpb $0, 0x1000(%rip); jne +0x10; syscall */
	struct span code = CODE("\x80\x3d\x00\x10\x00\x00\x00\x75\x10" SYSCALL);
	static const char expected[] = "\x80\x3d\x00\x0f\x00\x00\x00"
				       "\x0f\x85\x0c\xff\xff\xff"
				       "\x4c\x8d\x1d\xf7\xfe\xff\xff"
				       "\xff\x25\x00\x00\x00\x00"
				       "\x88\x77\x66\x55\x44\x33\x22\x11";
	struct trampoline trampoline;
	struct detour detour;

	assert_true(plan_detour(code, AT(9), &detour));
	assert_true(plan_trampoline(&detour, AT(9), 0x1122334455667788, AT(0x100), &trampoline));
	assert_int_equal(trampoline.length, sizeof(expected) - 1);
	assert_memory_equal(trampoline.code, expected, sizeof(expected) - 1);
	assert_memory_equal(trampoline.offsets, "\x00\x07\x0d", 3);
	assert_false(plan_trampoline(&detour, AT(9), 0, AT(1UL << 32), &trampoline));
}

#define PAD_7 "\xcc\xcc\xcc\xcc\xcc\xcc\xcc"
#define PUSH_6 "PPPPPP"

enum { UNLISTED = 32, GETPID = 0x27 };

/* The function starts at UNLISTED, behind padding. Returns the offset of its island, or 0. */
static uintptr_t plan_unlisted(const char *code, size_t length, size_t site, struct detour *detour)
{
	uintptr_t island;

	memset(memory, 'P', sizeof(memory));
	memory[UNLISTED - 1] = 0xcc;
	memcpy(memory + UNLISTED, code, length);
	plan_without_table((struct span){ AT(0), AT(sizeof(memory)) }, AT(UNLISTED + site), GETPID,
			   detour, &island);
	return island ? island - AT(UNLISTED) : 0;
}
#define UNLISTED_ISLAND(bytes, site) \
	plan_unlisted(bytes, sizeof(bytes) - 1, site, &(struct detour){ 0 })
#define UNLISTED_MOVES(bytes, site)                                     \
	({                                                              \
		struct detour detour;                                   \
		plan_unlisted(bytes, sizeof(bytes) - 1, site, &detour); \
		detour.count;                                           \
	})

TEST(without_a_table_an_island_is_padding_where_the_flow_ends)
{
	assert_int_equal(UNLISTED_ISLAND(PUSH_6 SYSCALL RET PAD_7, 6), 10);
	assert_int_equal(UNLISTED_ISLAND("PPP" SYSCALL "\x74\x01" RET RET PAD_7, 3), 10);
	/* Fallen into; behind what may be data; branched into; inside a constant. */
	assert_false(UNLISTED_ISLAND(PUSH_6 SYSCALL "P" PAD_7, 6));
	assert_false(UNLISTED_ISLAND("PPPPP" SYSCALL RET RET PAD_7, 5));
	assert_false(UNLISTED_ISLAND("PPPP" SYSCALL "\x74\x03" RET PAD_7, 4));
	assert_false(UNLISTED_ISLAND("PPPP" SYSCALL "\x48\xb8" RET PAD_7, 4));
	/* Aligns nothing; longer than its alignment needs; too short. */
	assert_false(UNLISTED_ISLAND("PPPPP" SYSCALL RET PAD_7, 5));
	assert_false(
		UNLISTED_ISLAND("PP" SYSCALL RET "\xcc" PAD_7 PAD_7 PAD_7 PAD_7 PAD_7 PAD_7, 2));
	assert_false(UNLISTED_ISLAND(PUSH_6 "P" SYSCALL RET "\xcc\xcc\xcc\xcc\xcc\xcc", 7));
	/* The site lies within another instruction, or has a prefix. */
	assert_false(UNLISTED_ISLAND("PPPP\x66\xb8" SYSCALL RET PAD_7, 6));
	assert_false(UNLISTED_ISLAND("PPPPP\x66" SYSCALL RET PAD_7, 6));
}

TEST(without_a_table_a_detour_moves_only_the_number)
{
	assert_int_equal(UNLISTED_MOVES("P" MOV_EAX SYSCALL, 6), 1);
	assert_int_equal(UNLISTED_MOVES("P\x48\xc7\xc0\x27\x00\x00\x00" SYSCALL, 8), 1);
	/* Another number; the tail of a longer instruction; perhaps a function's first. */
	assert_false(UNLISTED_MOVES("P\xb8\x28\x00\x00\x00" SYSCALL, 6));
	assert_false(UNLISTED_MOVES("P\x41" MOV_EAX SYSCALL, 7));
	assert_false(UNLISTED_MOVES(MOV_EAX SYSCALL, 5));
	assert_false(UNLISTED_MOVES(PUSH_15 RET MOV_EAX SYSCALL, 21));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_whole_syscall_instruction_is_a_site),
		cmocka_unit_test(an_island_is_dead_padding),
		cmocka_unit_test(padding_that_may_run_is_no_island),
		cmocka_unit_test(an_island_has_room_for_a_jump_and_is_in_reach),
		cmocka_unit_test(a_detour_starts_at_the_nearest_long_instruction),
		cmocka_unit_test(a_detour_reaches_over_a_run_of_short_instructions),
		cmocka_unit_test(a_detour_does_not_start_across_a_cache_line),
		cmocka_unit_test(a_detour_moves_no_call_jump_or_padding),
		cmocka_unit_test(moved_instructions_keep_their_targets),
		cmocka_unit_test(without_a_table_an_island_is_padding_where_the_flow_ends),
		cmocka_unit_test(without_a_table_a_detour_moves_only_the_number),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
