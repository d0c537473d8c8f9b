/* code.h - writes machine code while other CPUs may be running it. One writer at a time. */
#pragma once

#include "base/base.h"

/* Call before the process has a second thread: registering later takes milliseconds. */
long code_prepare_for_threads(void);
/* The next free room for a trampoline within a jump's reach of `address`, or 0. */
uintptr_t code_room_near(uintptr_t address);
/* Fills that room, and takes it. */
long code_add_trampoline(uintptr_t room, const uint8_t *code, size_t length);
/* Turns the `length` bytes at `at`, one instruction or dead padding, into a jump to `target`. */
long code_write_jump(uintptr_t at, size_t length, uintptr_t target);
bool code_jumps_to(uintptr_t at, uintptr_t target);

/* False if the first two bytes at `at` cannot be replaced in one step. */
static inline bool code_can_replace(uintptr_t at)
{
	return at % 64 != 63;
}
