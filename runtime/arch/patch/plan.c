#include "arch/patch/plan.h"

#include "arch/patch/code.h"

enum { PADDING_ALIGNMENT = 8, LONG_BRANCH_LENGTH = 6, STUB_CALL_LENGTH = 21 };
enum { FUNCTION_ALIGNMENT = 16, WIDEST_ALIGNMENT = 64, INT3 = 0xcc };

struct cursor {
	uintptr_t at, next, end;
	struct instruction instruction;
};

static void cursor_open(struct cursor *c, struct span code)
{
	c->at = c->next = code.start;
	c->end = MIN(code.end, code.start + LONGEST_FUNCTION);
}

static bool cursor_step(struct cursor *c)
{
	c->at = c->next;
	if (c->at >= c->end ||
	    !decode_instruction((const void *)c->at, c->end - c->at, &c->instruction))
		return false;
	c->next = c->at + c->instruction.length;
	return true;
}

static bool is_direct_branch(const struct cursor *c)
{
	return c->instruction.branches;
}

static uintptr_t branch_target(const struct cursor *c)
{
	return c->next + c->instruction.distance;
}

static bool ends_flow(const struct cursor *c)
{
	return c->instruction.kind == INSTRUCTION_JUMP || c->instruction.kind == INSTRUCTION_RETURN;
}

bool plan_is_site(struct span function, uintptr_t site)
{
	struct cursor c;

	/* A breakpoint hides the length of the instruction under it. */
	for (cursor_open(&c, function); cursor_step(&c) && c.at <= site;) {
		if (c.instruction.kind == INSTRUCTION_BREAKPOINT)
			return false;
		if (c.at == site)
			return c.instruction.kind == INSTRUCTION_SYSCALL &&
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
		if (c.instruction.kind == INSTRUCTION_JUMP && !is_direct_branch(&c) &&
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
		if (c.instruction.kind == INSTRUCTION_BREAKPOINT)
			return false;
		if (c.instruction.kind == INSTRUCTION_NOP) {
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
	       cursor_step(&c) && c.instruction.kind == INSTRUCTION_NOP &&
	       c.instruction.length >= SHORT_JUMP_LENGTH;
}

static bool is_plain_condition(const struct cursor *c)
{
	return c->instruction.kind == INSTRUCTION_CONDITION;
}

static bool can_move(const struct cursor *c)
{
	return c->instruction.kind == INSTRUCTION_PLAIN || c->instruction.kind == INSTRUCTION_NOP ||
	       is_plain_condition(c);
}

static bool jumps_towards(const struct cursor *c, uintptr_t site)
{
	return c->instruction.kind == INSTRUCTION_JUMP && is_direct_branch(c) &&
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
				 c.instruction.kind != INSTRUCTION_NOP && code_can_replace(c.at);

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

static bool is_int3(uintptr_t at)
{
	return *(const uint8_t *)at == INT3;
}

/* The nearest aligned address behind an int3 from which the site decodes, or 0. */
static uintptr_t guess_start(struct span code, uintptr_t site)
{
	for (uintptr_t at = ALIGN_DOWN(site, FUNCTION_ALIGNMENT); at > code.start;
	     at -= FUNCTION_ALIGNMENT)
		if (is_int3(at - 1))
			return plan_is_site((struct span){ at, code.end }, site) ? at : 0;
	return 0;
}

/* A uprobe may sit on a function's first instruction. */
static bool is_inside_function(uintptr_t start, uintptr_t at)
{
	bool falls_through = false;
	struct cursor c;

	for (cursor_open(&c, (struct span){ start, at }); cursor_step(&c);)
		falls_through = c.instruction.kind == INSTRUCTION_PLAIN || is_plain_condition(&c);
	return c.at == at && (falls_through || at % FUNCTION_ALIGNMENT);
}

static bool is_branched_to(struct span code, struct span targets)
{
	struct cursor c;

	for (cursor_open(&c, code); cursor_step(&c);)
		if (is_direct_branch(&c) && branch_target(&c) >= targets.start &&
		    branch_target(&c) < targets.end)
			return true;
	return false;
}

/* Follows the code from the site to the int3 after its last jump or return. 0 if anything on the
 * way is not known to be code. */
static uintptr_t find_end(struct span code, uintptr_t site)
{
	struct cursor c;

	for (cursor_open(&c, (struct span){ site, code.end });
	     cursor_step(&c) && c.instruction.kind != INSTRUCTION_BREAKPOINT;) {
		if (!ends_flow(&c))
			continue;
		if (c.next < code.end && is_int3(c.next))
			return c.next;
		if (!is_branched_to((struct span){ code.start, c.next },
				    (struct span){ c.next, c.next + 1 }))
			break;
	}
	return 0;
}

/* The island leaves an int3 on either side, so the padding still looks like padding. */
static uintptr_t find_island_in_padding(struct span code, uintptr_t site)
{
	uintptr_t start = find_end(code, site), end = start;

	while (start && end < code.end && is_int3(end))
		end++;
	size_t alignment = MIN(end & -end, WIDEST_ALIGNMENT);
	bool aligns = alignment >= FUNCTION_ALIGNMENT && end - start < alignment;

	if (!aligns || end - start < JUMP_LENGTH + 2 ||
	    start + 1 - (site + SYSCALL_LENGTH) > ISLAND_REACH ||
	    is_branched_to((struct span){ code.start, start }, (struct span){ start + 1, end }))
		return 0;
	return start + 1;
}

/* The instruction just before the site, if all that it does is to load the number. Else 0. */
static uintptr_t find_load(uintptr_t start, uintptr_t site, long number)
{
	static const uint8_t narrow[] = { LOAD_EAX }, wide[] = { 0x48, 0xc7, 0xc0 };
	uintptr_t at = site;
	struct cursor c;
	int32_t loaded;

	for (cursor_open(&c, (struct span){ start, site }); cursor_step(&c);)
		at = c.at;
	const uint8_t *opcode = site - at == sizeof(wide) + sizeof(loaded) ? wide : narrow;
	size_t length = opcode == wide ? sizeof(wide) : sizeof(narrow);

	if (site - at != length + sizeof(loaded) || memcmp((const void *)at, opcode, length) != 0)
		return 0;
	memcpy(&loaded, (const void *)(at + length), sizeof(loaded));
	return loaded == number ? at : 0;
}

void plan_without_table(struct span code, uintptr_t site, long number, struct detour *detour,
			uintptr_t *island)
{
	*detour = (struct detour){ 0 };
	*island = 0;
	code.start = guess_start(code, site);
	if (!code.start)
		return;
	uintptr_t load = find_load(code.start, site, number);

	if (load && code_can_replace(load) && is_inside_function(code.start, load))
		*detour = (struct detour){ load, 1, { site - load } };
	if (code_can_replace(site) && is_inside_function(code.start, site))
		*island = find_island_in_padding(code, site);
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
		copy[1] = 0x80 | c->instruction.condition;
		return put_distance(copy + 2, branch_target(c), at + t->length);
	}
	memcpy(copy, (const void *)c->at, length);
	return !c->instruction.operand_at ||
	       put_distance(copy + c->instruction.operand_at, c->next + c->instruction.distance,
			    at + t->length);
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
