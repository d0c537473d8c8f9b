#include "arch/patch/plan.h"

#include <Zydis/Decoder.h>

#include "arch/patch/code.h"

enum { PADDING_ALIGNMENT = 8, LONG_BRANCH_LENGTH = 6, STUB_CALL_LENGTH = 21 };

struct cursor {
	ZydisDecoder decoder;
	uintptr_t at, next, end;
	ZydisDecodedInstruction instruction;
};

static void cursor_open(struct cursor *c, struct span code)
{
	ZydisDecoderInit(&c->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	c->at = c->next = code.start;
	c->end = MIN(code.end, code.start + LONGEST_FUNCTION);
}

static bool cursor_step(struct cursor *c)
{
	c->at = c->next;
	if (c->at >= c->end ||
	    !ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&c->decoder, NULL, (const void *)c->at,
							c->end - c->at, &c->instruction)))
		return false;
	c->next = c->at + c->instruction.length;
	return true;
}

static bool is_direct_branch(const struct cursor *c)
{
	return c->instruction.raw.imm[0].is_relative;
}

static uintptr_t branch_target(const struct cursor *c)
{
	return c->next + c->instruction.raw.imm[0].value.s;
}

static bool ends_flow(const struct cursor *c)
{
	return c->instruction.mnemonic == ZYDIS_MNEMONIC_JMP ||
	       c->instruction.mnemonic == ZYDIS_MNEMONIC_RET;
}

bool plan_is_site(struct span function, uintptr_t site)
{
	struct cursor c;

	/* A breakpoint hides the length of the instruction under it. */
	for (cursor_open(&c, function); cursor_step(&c) && c.at <= site;) {
		if (c.instruction.mnemonic == ZYDIS_MNEMONIC_INT3)
			return false;
		if (c.at == site)
			return c.instruction.mnemonic == ZYDIS_MNEMONIC_SYSCALL &&
			       c.instruction.length == SYSCALL_LENGTH;
	}
	return false;
}

/* Only the padding at a function's end is safe from its jump tables. */
static bool may_be_entered(struct span function, struct span padding)
{
	struct cursor c;

	for (cursor_open(&c, function); cursor_step(&c);) {
		if (is_direct_branch(&c) && branch_target(&c) >= padding.start &&
		    branch_target(&c) < padding.end)
			return true;
		if (c.instruction.mnemonic == ZYDIS_MNEMONIC_JMP && !is_direct_branch(&c) &&
		    padding.end != function.end)
			return true;
	}
	return c.at != function.end;
}

static bool is_usable(struct span function, struct span padding, uintptr_t site)
{
	intptr_t distance = (intptr_t)(padding.start - (site + SYSCALL_LENGTH));

	return padding.start && padding.end - padding.start >= JUMP_LENGTH &&
	       padding.end % PADDING_ALIGNMENT == 0 && distance >= -ISLAND_REACH &&
	       distance <= ISLAND_REACH && !may_be_entered(function, padding);
}

bool plan_island(struct span function, uintptr_t site, bool (*is_diverted)(uintptr_t),
		 struct span *island)
{
	struct cursor c;

	*island = (struct span){ 0, 0 };
	for (cursor_open(&c, function); cursor_step(&c);) {
		if (c.instruction.mnemonic == ZYDIS_MNEMONIC_INT3)
			return false;
		if (c.instruction.mnemonic == ZYDIS_MNEMONIC_NOP) {
			island->end = c.next;
			continue;
		}
		if (is_usable(function, *island, site))
			return true;
		island->start = island->end = ends_flow(&c) && !is_diverted(c.at) ? c.next : 0;
	}
	return is_usable(function, *island, site);
}

size_t plan_island_length(uintptr_t at)
{
	struct cursor c;

	cursor_open(&c, (struct span){ at, at + JUMP_LENGTH + LONGEST_INSTRUCTION });
	while (c.next < at + JUMP_LENGTH && cursor_step(&c))
		;
	return c.next - at;
}

bool plan_is_padded_restorer(uintptr_t site)
{
	static const uint8_t restorer[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };
	uintptr_t after = site + SYSCALL_LENGTH;
	struct cursor c;

	cursor_open(&c, (struct span){ after, after + LONGEST_INSTRUCTION });
	return !memcmp((const void *)(after - sizeof(restorer)), restorer, sizeof(restorer)) &&
	       cursor_step(&c) && c.instruction.mnemonic == ZYDIS_MNEMONIC_NOP &&
	       c.instruction.length >= SHORT_JUMP_LENGTH;
}

static bool is_plain_condition(const struct cursor *c)
{
	unsigned family = c->instruction.opcode & 0xf0;

	return c->instruction.meta.category == ZYDIS_CATEGORY_COND_BR &&
	       !c->instruction.raw.prefix_count && (family == 0x70 || family == 0x80);
}

static bool can_move(const struct cursor *c)
{
	switch (c->instruction.meta.category) {
	case ZYDIS_CATEGORY_COND_BR:
		return is_plain_condition(c);
	case ZYDIS_CATEGORY_CALL:
	case ZYDIS_CATEGORY_RET:
	case ZYDIS_CATEGORY_UNCOND_BR:
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_SYSRET:
	case ZYDIS_CATEGORY_INTERRUPT:
	case ZYDIS_CATEGORY_SYSTEM:
		return false;
	default:
		return !is_direct_branch(c) && c->instruction.address_width == 64 &&
		       c->instruction.mnemonic != ZYDIS_MNEMONIC_UD2;
	}
}

static bool jumps_towards(const struct cursor *c, uintptr_t site)
{
	return c->instruction.mnemonic == ZYDIS_MNEMONIC_JMP && is_direct_branch(c) &&
	       branch_target(c) >= c->next && branch_target(c) <= site &&
	       branch_target(c) - c->at <= UINT8_MAX;
}

static bool find_detour(struct span function, uintptr_t site, bool through_jumps,
			struct detour *detour)
{
	struct cursor c;

	detour->count = 0;
	for (cursor_open(&c, function); cursor_step(&c) && c.at < site;) {
		/* A nop may be padding that nothing runs through. */
		bool can_start = c.instruction.length >= JUMP_LENGTH &&
				 c.instruction.mnemonic != ZYDIS_MNEMONIC_NOP &&
				 code_can_replace(c.at);

		if (through_jumps && detour->count && detour->count < MOST_MOVED &&
		    jumps_towards(&c, site)) {
			c.next = branch_target(&c);
			detour->lengths[detour->count++] = c.next - c.at;
			continue;
		}
		if (can_start || !can_move(&c) || detour->count == MOST_MOVED)
			detour->count = 0;
		if (can_start)
			detour->start = c.at;
		if (can_move(&c) && (can_start || detour->count))
			detour->lengths[detour->count++] = c.instruction.length;
	}
	return c.at == site && detour->count;
}

bool plan_detour(struct span function, uintptr_t site, struct detour *detour)
{
	/* A loop of short instructions is often entered by a jump into its middle. */
	return find_detour(function, site, false, detour) ||
	       find_detour(function, site, true, detour);
}

/* Stores the distance to `target` from the end of an instruction, at `next`. */
static bool put_distance(uint8_t *field, uintptr_t target, uintptr_t next)
{
	intptr_t distance = (intptr_t)(target - next);
	int32_t narrow = (int32_t)distance;

	memcpy(field, &narrow, sizeof(narrow));
	return narrow == distance;
}

static bool move_instruction(const struct cursor *c, uintptr_t at, struct trampoline *t)
{
	uint8_t *copy = t->code + t->length;
	unsigned length = is_plain_condition(c) ? LONG_BRANCH_LENGTH : c->instruction.length;

	if (t->length + length > TRAMPOLINE_BYTES - STUB_CALL_LENGTH)
		return false;
	t->length += length;
	if (is_plain_condition(c)) {
		copy[0] = 0x0f;
		copy[1] = 0x80 | (c->instruction.opcode & 0x0f);
		return put_distance(copy + 2, branch_target(c), at + t->length);
	}
	memcpy(copy, (const void *)c->at, length);
	return !(c->instruction.attributes & ZYDIS_ATTRIB_IS_RELATIVE) ||
	       put_distance(copy + c->instruction.raw.disp.offset,
			    c->next + c->instruction.raw.disp.value, at + t->length);
}

bool plan_trampoline(const struct detour *detour, uintptr_t site, uintptr_t stub, uintptr_t at,
		     struct trampoline *t)
{
	/* lea AFTER_SITE(%rip), %r11; jmp *0(%rip); then the stub's address */
	static const uint8_t stub_call[] = { 0x4c, 0x8d, 0x1d, 0, 0, 0, 0, 0xff, 0x25, 0, 0, 0, 0 };
	enum { LEA_FIELD = 3, LEA_LENGTH = 7 };
	struct cursor c;

	t->length = 0;
	cursor_open(&c, (struct span){ detour->start, site });
	for (unsigned i = 0; i < detour->count; i++) {
		t->offsets[i] = t->length;
		if (!cursor_step(&c))
			return false;
		if (jumps_towards(&c, site))
			c.next = branch_target(&c);
		else if (!can_move(&c) || !move_instruction(&c, at, t))
			return false;
	}
	uint8_t offset = t->offsets[detour->count] = t->length;

	memcpy(t->code + offset, stub_call, sizeof(stub_call));
	memcpy(t->code + offset + sizeof(stub_call), &stub, sizeof(stub));
	t->length += STUB_CALL_LENGTH;
	return put_distance(t->code + offset + LEA_FIELD, site + SYSCALL_LENGTH,
			    at + offset + LEA_LENGTH);
}
