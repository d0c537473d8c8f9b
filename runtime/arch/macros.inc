/* macros.inc - how the assembly files declare their symbols and frames. */
#include "arch/offsets.h"

.macro label name
	.globl \name
	.hidden \name
\name:
.endm

.macro function name
	.p2align 4
	.type \name, @function
	label \name
	.cfi_startproc
.endm

.macro end name
	.cfi_endproc
	.size \name, . - \name
.endm

.macro push_callee_saved
	.irp register, rbp, rbx, r12, r13, r14, r15
	push %\register
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %\register, 0
	.endr
.endm

.macro pop_callee_saved
	.irp register, r15, r14, r13, r12, rbx, rbp
	pop %\register
	.cfi_adjust_cfa_offset -8
	.cfi_restore %\register
	.endr
.endm

/* The caller's registers are in the context at rbx (DW_CFA_expression, DW_OP_breg3). */
.macro cfi_saved dwarf_register, offset
	.cfi_escape 0x10, \dwarf_register, 3, 0x73, (\offset & 0x7f) | 0x80, \offset >> 7
.endm
.macro cfi_in_context
	.cfi_escape 0x0f, 4, 0x73, CONTEXT_RSP | 0x80, 0, 0x06
	cfi_saved 16, CONTEXT_RIP
	cfi_saved 3, CONTEXT_RBX
	cfi_saved 6, CONTEXT_RBP
	cfi_saved 12, CONTEXT_R12
	cfi_saved 13, CONTEXT_R13
	cfi_saved 14, CONTEXT_R14
	cfi_saved 15, CONTEXT_R15
.endm
