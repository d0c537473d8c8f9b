/* compat_entry.S - makes a trapped `int $0x80` for the program, which keeps every register but rax.
 * The stubs run as its code, with their return address just below the red zone. See compat.c. */
#include "arch/macros.inc"
#include "arch/offsets.h"

#define GETPID_32 20
#define GREG(index) (8 * (index))(%r8)

.macro save
	.cfi_def_cfa_offset RED_ZONE + 8
	.cfi_offset %rip, -(RED_ZONE + 8)
	pushfq
	.cfi_adjust_cfa_offset 8
	.irp register, rdi, rsi, rdx, r10, r8, r9, rcx, r11, rax
	push %\register
	.cfi_adjust_cfa_offset 8
	.endr
.endm

/* The saved rax goes into the register that is named. */
.macro restore first
	.irp register, \first, r11, rcx, r9, r8, r10, rdx, rsi, rdi
	pop %\register
	.cfi_adjust_cfa_offset -8
	.endr
	popfq
	.cfi_adjust_cfa_offset -8
.endm

.macro enter_runtime number
1:	mov \number, %rax
	lea 2f(%rip), %r11
	jmp arch_entry_wide
	jmp 1b /* two bytes, where a restarted call resumes */
2:
.endm

	.text

function arch_compat_twin
	save
	/* A seccomp filter that shuts out the 32-bit table must have its say. */
	mov $GETPID_32, %eax
	int $0x80
	test %eax, %eax
	js 3f
	mov %esi, %r10d
	mov %edi, %r8d
	mov %ebp, %r9d
	mov %ebx, %edi
	mov %ecx, %esi
	mov %edx, %edx
	enter_runtime (%rsp)
3:	restore r11
	ret $RED_ZONE
end arch_compat_twin

function arch_compat_promoted
	save
	mov arch_hooks + HOOK_PROMOTE(%rip), %rdi
	enter_runtime $PRIVATE_CALL
	restore rax
	int $0x80
	ret $RED_ZONE
end arch_compat_promoted

/* Takes a frame's registers, which are in the order r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx. */
function arch_compat_syscall
	mov %rdi, %r8
	.irp register, rbx, rbp
	push %\register
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %\register, 0
	.endr
	mov GREG(8), %rdi
	mov GREG(9), %rsi
	mov GREG(10), %rbp
	mov GREG(11), %rbx
	mov GREG(12), %rdx
	mov GREG(13), %rax
	mov GREG(14), %rcx
	int $0x80
	.irp register, rbp, rbx
	pop %\register
	.cfi_adjust_cfa_offset -8
	.cfi_restore %\register
	.endr
	ret
end arch_compat_syscall

	.section .note.GNU-stack, "", @progbits
