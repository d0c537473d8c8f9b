/* Compares the runtime's decoder with Zydis: on real code, and on every opcode of every map. */
#include "arch/patch/decode.h"

#include <Zydis/Decoder.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

#include "unit.h"

static bool decode_fully(const uint8_t *code, size_t size, ZydisDecodedInstruction *full)
{
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, full)) &&
	       full->meta.isa_ext != ZYDIS_ISA_EXT_KNC &&
	       full->meta.isa_ext != ZYDIS_ISA_EXT_KNCE &&
	       full->meta.isa_ext != ZYDIS_ISA_EXT_KNCV; /* Xeon Phi's first generation */
}

static bool may_move(const ZydisDecodedInstruction *full)
{
	switch (full->meta.category) {
	case ZYDIS_CATEGORY_COND_BR:
	case ZYDIS_CATEGORY_CALL:
	case ZYDIS_CATEGORY_RET:
	case ZYDIS_CATEGORY_UNCOND_BR:
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_SYSRET:
	case ZYDIS_CATEGORY_INTERRUPT:
	case ZYDIS_CATEGORY_SYSTEM:
		return false;
	default:
		return full->address_width == 64 && full->mnemonic != ZYDIS_MNEMONIC_UD2;
	}
}

static bool kinds_agree(const struct instruction *own, const ZydisDecodedInstruction *full)
{
	switch (full->mnemonic) {
	case ZYDIS_MNEMONIC_JMP:
		return own->kind == INSTRUCTION_JUMP;
	case ZYDIS_MNEMONIC_RET:
		return own->kind == INSTRUCTION_RETURN;
	case ZYDIS_MNEMONIC_SYSCALL:
		return own->kind == INSTRUCTION_SYSCALL;
	case ZYDIS_MNEMONIC_INT3:
		return own->kind == INSTRUCTION_BREAKPOINT;
	default:
		break;
	}
	if (own->kind == INSTRUCTION_CONDITION)
		return full->meta.category == ZYDIS_CATEGORY_COND_BR && !full->raw.prefix_count &&
		       own->condition == (full->opcode & 15);
	if (own->kind == INSTRUCTION_NOP)
		return full->mnemonic == ZYDIS_MNEMONIC_NOP;
	return own->kind == INSTRUCTION_FIXED || (own->kind == INSTRUCTION_PLAIN && may_move(full));
}

static bool agree(const struct instruction *own, const ZydisDecodedInstruction *full)
{
	bool branches = full->raw.imm[0].is_relative;
	bool has_operand = !branches && full->attributes & ZYDIS_ATTRIB_IS_RELATIVE;

	return own->length == full->length && kinds_agree(own, full) && own->branches == branches &&
	       own->operand_at == (has_operand ? full->raw.disp.offset : 0) &&
	       (!branches || own->distance == full->raw.imm[0].value.s) &&
	       (!has_operand || own->distance == full->raw.disp.value);
}

static void compare(const uint8_t *code, const ZydisDecodedInstruction *full, bool may_decline)
{
	struct instruction own;

	if (decode_instruction(code, full->length, &own) ? agree(&own, full) : may_decline) {
		assert_false(decode_instruction(code, full->length - 1, &own));
		return;
	}
	for (unsigned i = 0; i < full->length; i++)
		fprintf(stderr, "%02x ", code[i]);
	fail_msg("the decoders differ");
}

static int compare_library(struct dl_phdr_info *object, size_t size __attribute__((unused)),
			   void *count)
{
	ZydisDecodedInstruction full;

	for (const Elf64_Phdr *s = object->dlpi_phdr; s < object->dlpi_phdr + object->dlpi_phnum;
	     s++) {
		const uint8_t *at = (const uint8_t *)(object->dlpi_addr + s->p_vaddr);
		const uint8_t *end = at + s->p_filesz;

		if (s->p_type != PT_LOAD || !(s->p_flags & PF_X) ||
		    !strstr(object->dlpi_name, "/libc.so"))
			continue;
		for (; at < end && decode_fully(at, end - at, &full); at += full.length) {
			compare(at, &full, false);
			++*(long *)count;
		}
	}
	return 0;
}

static void knows_all_of_libc(void **state __attribute__((unused)))
{
	long count = 0;

	dl_iterate_phdr(compare_library, &count);
	assert_in_range(count, 100000, INT32_MAX);
}

static void agrees_on_every_opcode(void **state __attribute__((unused)))
{
	enum { TRIES = 40 };
	static const char *const prefixes[] = { "",	"\x66", "\x67",	    "\xf2",    "\xf3",
						"\x41", "\x48", "\x66\x48", "\x48\x66" };
	static const char *const escapes[] = { "",
					       "\x0f",
					       "\x0f\x38",
					       "\x0f\x3a",
					       "\xc5\xf8",
					       "\xc5\xf9",
					       "\xc5\xfb",
					       "\xc4\xe1\x79",
					       "\xc4\xe2\x79",
					       "\xc4\xe3\x79",
					       "\x62\xf1\x7c\x48",
					       "\x62\xf1\xfd\x48",
					       "\x62\xf2\x7d\x48",
					       "\x62\xf3\x7d\x48",
					       "\x62\xf5\x7c\x48",
					       "\x62\xf6\x7d\x48" };
	const size_t prefix_count = sizeof(prefixes) / sizeof(*prefixes);
	const size_t starts = prefix_count * (sizeof(escapes) / sizeof(*escapes));
	ZydisDecodedInstruction full;
	unsigned seed = 1;
	long count = 0;

	for (size_t i = 0; i < starts * 256 * TRIES; i++) {
		uint8_t code[LONGEST_INSTRUCTION];
		size_t start = i % starts;
		size_t at = sprintf((char *)code, "%s%s", prefixes[start % prefix_count],
				    escapes[start / prefix_count]);

		for (code[at++] = i / starts; at < sizeof(code); at++)
			code[at] = rand_r(&seed) >> 8;
		if (decode_fully(code, sizeof(code), &full)) {
			compare(code, &full, true);
			count++;
		}
	}
	assert_in_range(count, 100000, INT32_MAX);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(knows_all_of_libc),
		cmocka_unit_test(agrees_on_every_opcode),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
