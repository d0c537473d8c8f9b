/* vectors.h - saves and restores floating-point and vector state around a switch.
 * The narrow form is sixteen moves, and does for a thread that stopped at a site in an SSE-only
 * libc. The wide form is XSAVE. Between threads the x87 unit and the rights to protection keys are
 * in their initial state. */
#pragma once

#include "arch/context.h"

enum { X87_INITIAL_CONTROL = 0x37f, X87_EXCEPTION_FLAGS = 0x7f, MXCSR_INITIAL = 0x1f80 };
/* Linux starts a program, and a signal handler, with access to key 0 only. */
enum { KEYS_INITIAL = 0x55555554 };

extern struct vector_format {
	uint64_t features; /* what an XSAVE area holds */
	uint32_t size;
	uint32_t largest_size; /* with every feature that the program may yet ask for */
	bool always_wide, has_keys;
} vector_format;

void vectors_init(void);
/* The program may use matrix tiles, which the narrow form would lose. */
void vectors_add_tiles(void);
void vectors_widen(bool with_tiles);
/* Stores the live state in a 64-byte aligned area, and leaves it live. */
void vectors_store(void *area);
/* Makes the area's state live. Returns -EFAULT if it is malformed. */
int vectors_restore(const void *area);
/* Makes the initial state live. */
void vectors_reset(void);

/* The live rights to protection keys. A program changes them without a syscall. */
static inline uint32_t keys_read(void)
{
	uint32_t keys = KEYS_INITIAL;

	if (vector_format.has_keys)
		__asm__ volatile("rdpkru" : "=a"(keys) : "c"(0) : "edx");
	return keys;
}

static inline void keys_write(uint32_t keys)
{
	if (unlikely(keys_read() != keys))
		__asm__ volatile("wrpkru" : : "a"(keys), "c"(0), "d"(0) : "memory");
}

static inline bool vectors_fit_narrow(const struct context *context)
{
	uint16_t control, status;

	__asm__ volatile("fnstcw %0; fnstsw %1" : "=m"(control), "=a"(status));
	return context->entry == ENTRY_NARROW && !vector_format.always_wide &&
	       control == X87_INITIAL_CONTROL && !(status & X87_EXCEPTION_FLAGS) &&
	       keys_read() == KEYS_INITIAL;
}

#define EACH_XMM ".irp i,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"

static inline void vectors_save_narrow(struct context *context)
{
	__asm__ volatile(EACH_XMM "movaps %%xmm\\i, 16*\\i(%2)\n.endr\nstmxcsr %0"
			 : "=m"(context->mxcsr), "=m"(context->xmm)
			 : "r"(context->xmm));
	context->saved_wide = false;
}

static inline void vectors_load_narrow(const struct context *context)
{
	/* Loading an unchanged MXCSR is cheaper than reading it to compare. */
	__asm__ volatile(EACH_XMM "movaps 16*\\i(%2), %%xmm\\i\n.endr\nldmxcsr %0"
			 :
			 : "m"(context->mxcsr), "m"(context->xmm), "r"(context->xmm));
}
