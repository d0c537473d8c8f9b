/* Functions that return getpid(), in the shapes that the patcher meets. See patch.c. */
#include <asm/unistd.h>

/* One-byte instructions that are not padding keep each shape out of the others' reach. */
.macro shape name
	.balign 256, 0x50
	.globl \name, \name\()_site
\name:
	.cfi_startproc
.endm
.macro end_shape
	.fill 128, 1, 0x50
	.balign 256, 0x50
	.cfi_endproc
.endm

	.text
shape first
	end_shape

shape with_island
	push $__NR_getpid
	pop %rax
with_island_site:
	syscall
	ret
	.nops 10
	end_shape

/* With a nonzero argument, returns 7 by a branch from among the moved instructions. */
shape with_detour
	cld
	mov number(%rip), %eax
	test %edi, %edi
	jnz 1f
with_detour_site:
	syscall
	ret
1:	mov $7, %eax
	ret
	end_shape

/* Its only long instruction is the one that a uprobe would replace. */
shape long_entry
	mov $__NR_getpid, %eax
long_entry_site:
	syscall
	ret
	end_shape

shape too_tight
	push $__NR_getpid
	pop %rax
too_tight_site:
	syscall
	ret
	end_shape

/* Alternately islands and detours, 256 bytes apart, each with its syscall at offset 6. */
	.globl raced
raced:
.rept 100
	.irp padding, 7, 0
	.cfi_startproc
	cld
	mov $__NR_getpid, %eax
	syscall
	ret
	.fill \padding, 1, 0x90
	end_shape
	.endr
.endr

	.data
number:
	.long __NR_getpid

	.section .note.GNU-stack, "", @progbits
