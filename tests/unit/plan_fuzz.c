/* A libFuzzer target: whatever bytes stand around a syscall, the patcher's plans stay sound. */
#include <Zydis/Decoder.h>
#include <assert.h>
#include <stdlib.h>

#include "arch/patch/plan.h"

static bool nowhere(uintptr_t address __attribute__((unused)))
{
	return false;
}

static ZydisDecodedInstruction decode(uintptr_t at, uintptr_t end)
{
	ZydisDecodedInstruction instruction;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);

	ZyanStatus status =
		ZydisDecoderDecodeInstruction(&decoder, NULL, (void *)at, end - at, &instruction);

	assert(ZYAN_SUCCESS(status));
	return instruction;
}

/* Where a relative operand points, or 0. */
static uintptr_t target_of(const ZydisDecodedInstruction *i, uintptr_t at)
{
	if (i->raw.imm[0].is_relative)
		return at + i->length + i->raw.imm[0].value.s;
	return i->attributes & ZYDIS_ATTRIB_IS_RELATIVE ? at + i->length + i->raw.disp.value : 0;
}

static void check_island(struct span function, uintptr_t site, struct span island)
{
	assert(island.start > function.start && island.end <= function.end);
	assert(island.end - island.start >= JUMP_LENGTH);
	assert(labs((long)(island.start - site) - SYSCALL_LENGTH) <= ISLAND_REACH);
	for (uintptr_t at = function.start; at < function.end;) {
		ZydisDecodedInstruction i = decode(at, function.end);
		uintptr_t target = i.raw.imm[0].is_relative ? target_of(&i, at) : 0;

		assert(target < island.start || target >= island.end);
		if (at + i.length == island.start)
			assert(i.mnemonic == ZYDIS_MNEMONIC_JMP ||
			       i.mnemonic == ZYDIS_MNEMONIC_RET);
		else if (at + i.length > island.start && at < island.end)
			assert(i.mnemonic == ZYDIS_MNEMONIC_NOP && at >= island.start);
		at += i.length;
	}
}

static void check_detour(uintptr_t site, const struct detour *detour)
{
	uintptr_t at = detour->start, room = site + PAGE_BYTES;
	struct trampoline t;

	assert(detour->count <= MOST_MOVED && detour->lengths[0] >= JUMP_LENGTH);
	if (!plan_trampoline(detour, site, 1, room, &t))
		return;
	assert(t.length <= TRAMPOLINE_BYTES);
	for (unsigned n = 0; n < detour->count; at += detour->lengths[n++]) {
		ZydisDecodedInstruction old = decode(at, site);

		if (old.mnemonic == ZYDIS_MNEMONIC_JMP) { /* is followed, and not copied */
			assert(target_of(&old, at) == at + detour->lengths[n]);
			assert(t.offsets[n] == t.offsets[n + 1]);
			continue;
		}
		ZydisDecodedInstruction moved =
			decode((uintptr_t)t.code + t.offsets[n], (uintptr_t)t.code + t.length);

		assert(old.length == detour->lengths[n] && moved.mnemonic == old.mnemonic);
		assert(t.offsets[n] + moved.length == t.offsets[n + 1]);
		assert(target_of(&moved, room + t.offsets[n]) == target_of(&old, at));
	}
	assert(at == site);
}

/* The first byte says where the syscall goes. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 1 + SYSCALL_LENGTH)
		return 0;
	size_t length = size - 1, offset = data[0] % (length - 1);
	uint8_t *code = memcpy(malloc(length), data + 1, length);
	struct span function = { (uintptr_t)code, (uintptr_t)code + length }, island;
	uintptr_t site = function.start + offset;
	struct detour detour;

	code[offset] = 0x0f;
	code[offset + 1] = 0x05;
	if (plan_is_site(function, site) && plan_detour(function, site, &detour))
		check_detour(site, &detour);
	if (plan_island(function, site, nowhere, &island))
		check_island(function, site, island);
	free(code);
	return 0;
}
