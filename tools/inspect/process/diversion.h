/* diversion.h - maps the code that the runtime's patches add (arch/patch/plan.h) back to the
 * program's. Islands and trampolines have no call frame information, but the instructions that they
 * stand for do, and see the same registers. */
#pragma once

#include "process/reader.h"

/* The address of the instruction that the one at `address` stands for; mostly that same address. */
uint64_t diversion_origin(struct reader memory, uint64_t address);
