/* decode.h - as much of an x86-64 instruction as patching needs: its length, where it leads, and
 * whether it works elsewhere. Zydis does the decoding. Its code reads a stack canary through FS,
 * and may use vector registers. One caller at a time. */
#pragma once

#include "base/base.h"

enum { LONGEST_INSTRUCTION = 15, LOAD_EAX = 0xb8, LOAD_EAX_LENGTH = 5 };

enum instruction_kind {
	INSTRUCTION_PLAIN, /* does the same anywhere, once its operand's distance is adjusted */
	INSTRUCTION_NOP,
	INSTRUCTION_CONDITION, /* a conditional jump that has a long form, with no prefix */
	INSTRUCTION_JUMP,
	INSTRUCTION_RETURN,
	INSTRUCTION_SYSCALL,
	INSTRUCTION_BREAKPOINT,
	INSTRUCTION_FIXED, /* any other that must stay where it is */
};

struct instruction {
	enum instruction_kind kind;
	uint8_t length;
	uint8_t condition;
	bool branches;	    /* to a place that it names */
	uint8_t operand_at; /* where the distance to its operand lies, or 0 */
	int32_t distance;   /* from its end, to that place or operand */
};

/* Reads at most `size` bytes. False if they hold no instruction, or Zydis cannot run. */
bool decode_instruction(const uint8_t *code, size_t size, struct instruction *instruction);
