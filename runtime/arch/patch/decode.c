#include "arch/patch/decode.h"

#include <Zydis/Decoder.h>

static bool has_long_form(const ZydisDecodedInstruction *condition)
{
	unsigned family = condition->opcode & 0xf0;

	return !condition->raw.prefix_count && (family == 0x70 || family == 0x80);
}

static bool works_anywhere(const ZydisDecodedInstruction *full)
{
	switch (full->meta.category) {
	case ZYDIS_CATEGORY_CALL:
	case ZYDIS_CATEGORY_RET:
	case ZYDIS_CATEGORY_COND_BR:
	case ZYDIS_CATEGORY_UNCOND_BR:
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_SYSRET:
	case ZYDIS_CATEGORY_INTERRUPT:
	case ZYDIS_CATEGORY_SYSTEM:
		return false;
	default:
		return !full->raw.imm[0].is_relative && full->address_width == 64 &&
		       full->mnemonic != ZYDIS_MNEMONIC_UD2;
	}
}

static enum instruction_kind kind_of(const ZydisDecodedInstruction *full)
{
	switch (full->mnemonic) {
	case ZYDIS_MNEMONIC_JMP:
		return INSTRUCTION_JUMP;
	case ZYDIS_MNEMONIC_RET:
		return INSTRUCTION_RETURN;
	case ZYDIS_MNEMONIC_SYSCALL:
		return INSTRUCTION_SYSCALL;
	case ZYDIS_MNEMONIC_INT3:
		return INSTRUCTION_BREAKPOINT;
	default:
		break;
	}
	if (full->meta.category == ZYDIS_CATEGORY_COND_BR && has_long_form(full))
		return INSTRUCTION_CONDITION;
	if (!works_anywhere(full))
		return INSTRUCTION_FIXED;
	return full->mnemonic == ZYDIS_MNEMONIC_NOP ? INSTRUCTION_NOP : INSTRUCTION_PLAIN;
}

bool decode_instruction(const uint8_t *code, size_t size, struct instruction *instruction)
{
	ZydisDecodedInstruction full;
	ZydisDecoder decoder;

	/* Start-up moves only this one, so a process with no threads never touches Zydis. */
	if (size >= LOAD_EAX_LENGTH && *code == LOAD_EAX) {
		*instruction = (struct instruction){ INSTRUCTION_PLAIN, .length = LOAD_EAX_LENGTH };
		return true;
	}
	if (ZYAN_FAILED(
		    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64)) ||
	    ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, &full)))
		return false;
	*instruction = (struct instruction){ .kind = kind_of(&full),
					     .length = full.length,
					     .condition = full.opcode & 15,
					     .branches = full.raw.imm[0].is_relative };
	if (instruction->branches) {
		instruction->distance = (int32_t)full.raw.imm[0].value.s;
	} else if (full.attributes & ZYDIS_ATTRIB_IS_RELATIVE) {
		instruction->operand_at = full.raw.disp.offset;
		instruction->distance = (int32_t)full.raw.disp.value;
	}
	return true;
}
