/* offsets.h - the layout that entry.S shares with C. context.h asserts each number. */
#pragma once

#define CONTEXT_RDI 0
#define CONTEXT_RSI 8
#define CONTEXT_RDX 16
#define CONTEXT_R10 24
#define CONTEXT_R8 32
#define CONTEXT_R9 40
#define CONTEXT_RAX 48
#define CONTEXT_RIP 56
#define CONTEXT_RSP 64
#define CONTEXT_FLAGS 72
#define CONTEXT_RBX 80
#define CONTEXT_RBP 88
#define CONTEXT_R12 96
#define CONTEXT_R13 104
#define CONTEXT_R14 112
#define CONTEXT_R15 120
#define CONTEXT_RCX 128
#define CONTEXT_R11 136
#define CONTEXT_TLS 144
#define CONTEXT_ATTENTION 152
#define CONTEXT_ENTRY 154
#define CONTEXT_HAS_GS_BASE 155
#define CONTEXT_XMM 160
#define CONTEXT_BYTES 416

#define HOOK_SYSCALL 0
#define HOOK_ATTENTION 8
#define HOOK_DORMANT_CLONE 16

/* See syscall/call/private_call.h. Matched in all 64 bits, so that no probe for a syscall meets it.
 */
#define PRIVATE_CALL 0x776566747fffffff

#define CPU_PROGRAM 8
#define CPU_STACK 16
#define CPU_MARK_FROM_TLS 24

/* A word of the runtime's holds this, extended by its sign. See bases.h. */
#define BASES_MARK (-0x3a5c19e7)

/* How a thread came into the runtime, which says how much of its state may be live. */
#define ENTRY_NARROW 0	    /* a syscall in code that has only SSE registers */
#define ENTRY_WIDE 1	    /* any other syscall */
#define ENTRY_INTERRUPTED 2 /* between two instructions: rcx and r11 count too */

/* Linux's flat segment for 32-bit code, and the bit above a context's flags that stands for it. */
#define CODE_SEGMENT_32 0x23
#define FLAG_32_BIT_CODE 32

#define RED_ZONE 128
