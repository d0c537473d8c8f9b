#include "process/diversion.h"

#include <Zydis/Decoder.h>

#include "arch/patch/plan.h"

enum { LONG_JUMP = 0xe9, LEA_LENGTH = 7, STUB_CALL_LENGTH = 13 };
enum { LONGEST_DETOUR = MOST_MOVED * UINT8_MAX };

struct copy {
	uint64_t start, site;
	size_t stub_call; /* its offset, after the moved instructions */
	uint8_t code[TRAMPOLINE_BYTES];
};

/* `end` is where the instruction ends, and `field` is its distance. */
static uint64_t relative_to(uint64_t end, const uint8_t *field)
{
	int32_t distance;

	memcpy(&distance, field, sizeof(distance));
	return end + distance;
}

static uint64_t long_jump_target(const uint8_t *code, uint64_t address)
{
	return *code == LONG_JUMP ? relative_to(address + JUMP_LENGTH, code + 1) : 0;
}

/* A trampoline ends with `lea AFTER_SITE(%rip), %r11; jmp *0(%rip)`, as no compiler's code does. */
static bool read_trampoline(struct reader memory, uint64_t address, struct copy *t)
{
	t->start = ALIGN_DOWN(address, TRAMPOLINE_BYTES);
	if (!reader_read(memory, t->start, t->code, sizeof(t->code)))
		return false;
	for (size_t at = 0; at + STUB_CALL_LENGTH <= sizeof(t->code); at++) {
		if (memcmp(t->code + at, "\x4c\x8d\x1d", 3) != 0 ||
		    memcmp(t->code + at + LEA_LENGTH, "\xff\x25\0\0\0\0", 6) != 0)
			continue;
		t->stub_call = at;
		t->site =
			relative_to(t->start + at + LEA_LENGTH, t->code + at + 3) - SYSCALL_LENGTH;
		return true;
	}
	return false;
}

static uint64_t find_detour(struct reader memory, const struct copy *t)
{
	uint8_t code[JUMP_LENGTH];

	for (uint64_t at = t->site - JUMP_LENGTH; t->site - at <= LONGEST_DETOUR; at--)
		if (reader_read(memory, at, code, sizeof(code)) &&
		    long_jump_target(code, at) == t->start)
			return at;
	return 0;
}

static bool decode(struct reader memory, uint64_t address, ZydisDecodedInstruction *instruction)
{
	uint8_t code[ZYDIS_MAX_INSTRUCTION_LENGTH];
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return reader_read(memory, address, code, sizeof(code)) &&
	       ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, sizeof(code),
							  instruction));
}

/* Walks the copies and the originals in step: branches have grown, and jumps were left out. */
static uint64_t original_of_moved(struct reader memory, const struct copy *t, uint64_t address)
{
	uint64_t start = find_detour(memory, t), original = start;
	ZydisDecodedInstruction own, moved;

	for (uint64_t at = t->start; start && at < address; at += moved.length) {
		if (!decode(memory, at, &moved) || !decode(memory, original, &own))
			return t->site;
		if (original == start) /* overwritten, but as long as its copy */
			own = moved;
		original += own.length;
		for (unsigned jumps = 0;
		     jumps < MOST_MOVED && original < t->site && decode(memory, original, &own) &&
		     own.mnemonic == ZYDIS_MNEMONIC_JMP;
		     jumps++)
			original += own.length + own.raw.imm[0].value.s;
	}
	return original ?: t->site;
}

uint64_t diversion_origin(struct reader memory, uint64_t address)
{
	uint8_t code[JUMP_LENGTH];
	struct copy t;

	if (read_trampoline(memory, address, &t))
		return address >= t.start + t.stub_call ? t.site :
							  original_of_moved(memory, &t, address);
	uint64_t target = reader_read(memory, address, code, sizeof(code)) ?
				  long_jump_target(code, address) :
				  0;
	bool is_island = target && read_trampoline(memory, target, &t) && !t.stub_call;

	return is_island ? t.site : address;
}
