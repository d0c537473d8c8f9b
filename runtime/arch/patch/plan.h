/* plan.h - works out how to divert a syscall instruction. Reads code, and changes nothing.
 *
 * Both forms replace exactly one live instruction, so no branch can land inside a patch and no
 * thread can be stopped inside one:
 *   island: the syscall becomes a two-byte jump to a long jump in dead padding nearby;
 *   detour: an earlier instruction of five or more bytes becomes a jump to a copy of the
 *           instructions from there to the syscall. Those stay, and trap if reached otherwise. */
#pragma once

#include "arch/patch/decode.h"

enum {
	SYSCALL_LENGTH = 2,
	SHORT_JUMP_LENGTH = 2,
	JUMP_LENGTH = 5,
	ISLAND_REACH = 127,
	MOST_MOVED = 16,
	TRAMPOLINE_BYTES = 128,
	LONGEST_UNLISTED = 1024, /* so far from a site is code read that has no unwind table */
	LONGEST_FUNCTION = 128 * 1024,
};

struct span {
	uintptr_t start, end;
};

struct detour {
	uintptr_t start; /* of the instruction to replace */
	uint8_t count;
	uint8_t lengths[MOST_MOVED]; /* that of a jump on the way includes what it skips */
};

struct trampoline {
	uint8_t code[TRAMPOLINE_BYTES];
	uint8_t length;
	/* Where each moved instruction starts in `code`, then where the call of the stub starts. */
	uint8_t offsets[MOST_MOVED + 1];
};

/* True if decoding from the function's start meets a syscall at `site`, and no breakpoint. */
bool plan_is_site(struct span function, uintptr_t site);
/* Finds padding in `function`, which need not hold the site, that the site can jump to.
 * `is_diverted` tells the jumps that patching has put there: the code after those is live. */
bool plan_island(struct span function, uintptr_t site, bool (*is_diverted)(uintptr_t address),
		 struct span *island);
/* True if the site follows `mov $SYS_rt_sigreturn, %rax`, so that no return from it is expected,
 * and dead padding with room for a short jump comes next. */
bool plan_is_padded_restorer(uintptr_t site);
/* The length of the whole instructions of padding that a long jump at `at` would cover. */
size_t plan_island_length(uintptr_t at);
bool plan_detour(struct span function, uintptr_t site, struct detour *detour);
/* For code that no unwind table describes, but that is padded with int3. `code` is what may be
 * read, and `number` is that of a call which the site has just made. Either of the results may be
 * empty.
 *
 * Where a function starts can only be guessed there, so neither form rests on the guess alone. The
 * detour moves just a `mov $number, %eax`, and the island is padding that the flow from the site
 * is seen to end at. */
void plan_without_table(struct span code, uintptr_t site, long number, struct detour *detour,
			uintptr_t *island);
/* Assembles code for address `at`: the detour's instructions, if any, then a jump to `stub` with
 * the address after the site in r11. False if something is out of reach from there. */
bool plan_trampoline(const struct detour *detour, uintptr_t site, uintptr_t stub, uintptr_t at,
		     struct trampoline *trampoline);
