/* compat.h - calls from the 32-bit table, which a 64-bit program makes with `int $0x80`. */
#pragma once

#include <ucontext.h>

/* Sends a trapped one to compat_entry.S. */
void compat_handle_trap(mcontext_t *machine);
