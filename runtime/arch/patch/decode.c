#include "arch/patch/decode.h"

enum { REX_WIDE = 8, REX_BASE = 1 };
enum map { MAP_FIRST, MAP_0F, MAP_0F38, MAP_0F3A, MAP_HALF_FLOATS = 5, MAP_MORE_HALF_FLOATS };

/* What follows each opcode:
 *   .  nothing       m  ModRM             M  ModRM, a byte        Z  ModRM, then as z
 *   b  a byte        w  two bytes         e  three bytes          z  two or four, by operand size
 *   j  a short jump  J  a long jump       a  an address           v  two, four or eight
 *   p  it is a prefix                     t  ModRM, and for `test` an immediate
 *   x  invalid, rare, or an escape to another map */
static const char forms[][16][16] = {
	[MAP_FIRST] = { "mmmmbzxxmmmmbzxx", "mmmmbzxxmmmmbzxx", "mmmmbzpxmmmmbzpx",
			"mmmmbzpxmmmmbzpx", "pppppppppppppppp", "................",
			"xxxmppppzZbM....", "jjjjjjjjjjjjjjjj", "MZxMmmmmmmmmmmmm",
			"..........x.....", "aaaa....bz......", "bbbbbbbbvvvvvvvv",
			"MMw.xxMZe.w..bx.", "mmmmxxx.mmmmmmmm", "jjjjbbbbJJxj....",
			"p.pp..tt......mm" },
	[MAP_0F] = { "mmmmx.....x.xmxx", "mmmmmmmmmmmmmmmm", "xxxxxxxxmmmmmmmm", "......x.xxxxxxxx",
		     "mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmm", "MMMMmmm.xxxxmmmm",
		     "JJJJJJJJJJJJJJJJ", "mmmmmmmmmmmmmmmm", "...mMmxx...mMmmm", "mmmmmmmmmmMmmmmm",
		     "mmMmMMMm........", "mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmm",
		     "mmmmmmmmmmmmmmmm" },
};

struct parts {
	const uint8_t *code;
	size_t size, at; /* `at` may pass `size` */
	bool has_prefix, short_operand, short_address, repeats, is_vector;
	uint8_t rex, map, opcode, modrm;
};

static uint8_t take(struct parts *p)
{
	return p->at++ < p->size ? p->code[p->at - 1] : 0;
}

static char form_in(enum map map, uint8_t opcode)
{
	return forms[map][opcode >> 4][opcode & 15];
}

static unsigned group_member(const struct parts *p)
{
	return p->modrm >> 3 & 7;
}

static void take_prefixes(struct parts *p)
{
	while (form_in(MAP_FIRST, p->opcode = take(p)) == 'p') {
		p->has_prefix = true;
		p->rex = p->opcode >> 4 == 4 ? p->opcode : 0; /* it counts only as the last */
		p->short_operand |= p->opcode == 0x66;
		p->short_address |= p->opcode == 0x67;
		p->repeats |= p->opcode == 0xf3;
	}
}

/* After the first byte of a VEX or EVEX prefix. */
static char take_vector_opcode(struct parts *p)
{
	uint8_t escape = p->opcode, first = take(p);

	p->is_vector = true;
	p->map = escape == 0xc5 ? MAP_0F : first & (escape == 0xc4 ? 31 : 7);
	p->at += escape == 0xc5 ? 0 : escape == 0xc4 ? 1 : 2;
	p->opcode = take(p);
	switch (p->map) {
	case MAP_0F:
		return p->opcode == 0x77 ? '.' : form_in(MAP_0F, p->opcode) == 'M' ? 'M' : 'm';
	case MAP_0F3A:
		return 'M';
	case MAP_0F38:
	case MAP_HALF_FLOATS:
	case MAP_MORE_HALF_FLOATS:
		return 'm';
	default:
		return 'x';
	}
}

/* Returns its form. */
static char take_opcode(struct parts *p)
{
	take_prefixes(p);
	if (p->opcode == 0xc4 || p->opcode == 0xc5 || p->opcode == 0x62)
		return take_vector_opcode(p);
	if (p->opcode == 0x0f) {
		p->map = MAP_0F;
		p->opcode = take(p);
	}
	if (p->map == MAP_FIRST || (p->opcode != 0x38 && p->opcode != 0x3a))
		return form_in(p->map, p->opcode);
	p->map = p->opcode == 0x38 ? MAP_0F38 : MAP_0F3A;
	p->opcode = take(p);
	return p->map == MAP_0F38 ? 'm' : 'M';
}

/* Returns where its distance lies, if it is relative to the instruction, or else 0. */
static uint8_t take_operand(struct parts *p)
{
	enum { IN_REGISTER = 3, HAS_INDEX = 4, NO_BASE = 5 };

	p->modrm = take(p);
	unsigned mode = p->modrm >> 6, place = p->modrm & 7;

	if (mode == IN_REGISTER)
		return 0;
	unsigned base = place == HAS_INDEX ? take(p) & 7 : place;
	size_t at = p->at;

	p->at += mode == 1 ? 1 : mode == 2 || base == NO_BASE ? 4 : 0;
	return !mode && place == NO_BASE ? at : 0;
}

static unsigned immediate_bytes(const struct parts *p, char form)
{
	unsigned usual = p->short_operand && !(p->rex & REX_WIDE) ? 2 : 4;

	switch (form) {
	case 'b':
	case 'j':
	case 'M':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'z':
	case 'Z':
	case 'J':
		return usual;
	case 'v':
		return p->rex & REX_WIDE ? 8 : usual;
	case 'a':
		return p->short_address ? 4 : 8;
	case 't':
		return group_member(p) > 1 ? 0 : p->opcode & 1 ? usual : 1;
	default:
		return 0;
	}
}

static enum instruction_kind kind_in_first_map(const struct parts *p)
{
	switch (p->opcode) {
	case 0x70 ... 0x7f:
		return p->has_prefix ? INSTRUCTION_FIXED : INSTRUCTION_CONDITION;
	case 0x90: /* otherwise pause, or an exchange with r8 */
		return p->repeats || p->rex & REX_BASE ? INSTRUCTION_PLAIN : INSTRUCTION_NOP;
	case 0xc2 ... 0xc3:
	case 0xca ... 0xcb:
		return INSTRUCTION_RETURN;
	case 0xc6 ... 0xc7: /* mov, or xabort and xbegin */
		return group_member(p) ? INSTRUCTION_FIXED : INSTRUCTION_PLAIN;
	case 0xcc:
		return INSTRUCTION_BREAKPOINT;
	case 0xe9:
	case 0xeb:
		return INSTRUCTION_JUMP;
	case 0x6c ... 0x6f: /* ports, interrupts, loops, calls and hlt */
	case 0xcd ... 0xcf:
	case 0xe0 ... 0xe8:
	case 0xec ... 0xef:
	case 0xf1:
	case 0xf4:
		return INSTRUCTION_FIXED;
	case 0xff: /* inc, dec, two calls, two jumps, push */
		if (group_member(p) / 2 == 2)
			return INSTRUCTION_JUMP;
		return group_member(p) / 2 == 1 ? INSTRUCTION_FIXED : INSTRUCTION_PLAIN;
	default:
		return INSTRUCTION_PLAIN;
	}
}

static enum instruction_kind kind_in_0f_map(const struct parts *p)
{
	switch (p->opcode) {
	case 0x05:
		return INSTRUCTION_SYSCALL;
	case 0x1f:
		return INSTRUCTION_NOP;
	case 0x80 ... 0x8f:
		return p->has_prefix ? INSTRUCTION_FIXED : INSTRUCTION_CONDITION;
	case 0x00 ... 0x03: /* the system's, and those that are undefined on purpose */
	case 0x06 ... 0x0b:
	case 0x30 ... 0x37:
	case 0xaa:
	case 0xb9:
	case 0xff:
		return INSTRUCTION_FIXED;
	default:
		return INSTRUCTION_PLAIN;
	}
}

static enum instruction_kind kind_of(const struct parts *p)
{
	enum instruction_kind kind = p->is_vector || p->map > MAP_0F ? INSTRUCTION_PLAIN :
				     p->map == MAP_0F		     ? kind_in_0f_map(p) :
								       kind_in_first_map(p);

	return p->short_address && (kind == INSTRUCTION_PLAIN || kind == INSTRUCTION_NOP) ?
		       INSTRUCTION_FIXED :
		       kind;
}

bool decode_instruction(const uint8_t *code, size_t size, struct instruction *instruction)
{
	struct parts p = { .code = code, .size = MIN(size, LONGEST_INSTRUCTION) };
	char form = take_opcode(&p);
	bool has_modrm = form == 'm' || form == 'M' || form == 'Z' || form == 't';
	uint8_t operand_at = has_modrm ? take_operand(&p) : 0;
	bool is_xop = p.map == MAP_FIRST && p.opcode == 0x8f && group_member(&p);
	bool is_xbegin = p.map == MAP_FIRST && p.opcode == 0xc7 && p.modrm == 0xf8;
	bool branches = form == 'j' || form == 'J' || is_xbegin;
	size_t immediate = immediate_bytes(&p, form), length = p.at + immediate;

	/* Makers differ on the length of a branch with a short operand. */
	if (form == 'x' || is_xop || length > p.size || (branches && immediate == 2))
		return false;
	*instruction = (struct instruction){ .kind = kind_of(&p),
					     .length = length,
					     .condition = p.opcode & 15,
					     .branches = branches,
					     .operand_at = operand_at };
	if (form == 'j')
		instruction->distance = (code[p.at] ^ 0x80) - 0x80;
	else if (branches || operand_at)
		memcpy(&instruction->distance, code + (branches ? p.at : operand_at), 4);
	return true;
}
