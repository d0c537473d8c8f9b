/* handover.S - the stack switch of generators. See handover.h. */
#include "arch/macros.inc"

	.text

function arch_hand_over
	.irp register, rbp, rbx, r12, r13, r14, r15
	push %\register
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %\register, 0
	.endr
	mov %rsp, (%rdi)
	mov %rsi, %rsp
	mov %edx, %eax
	.irp register, r15, r14, r13, r12, rbx, rbp
	pop %\register
	.cfi_adjust_cfa_offset -8
	.cfi_restore %\register
	.endr
	pop %rcx
	.cfi_adjust_cfa_offset -8
	.cfi_register %rip, %rcx
	jmp *%rcx
end arch_hand_over

function arch_prepare_stack
	and $-16, %rdi
	lea -56(%rdi), %rax
	mov %rsi, 24(%rax) /* r12 */
	mov %rdx, 32(%rax) /* rbx */
	movq $0, 40(%rax)  /* rbp */
	lea first_call(%rip), %rcx
	mov %rcx, 48(%rax)
	ret
	.cfi_undefined %rip
	nop /* unwinders look one byte before a return address */
first_call:
	mov %rbx, %rdi
	call *%r12
	ud2
end arch_prepare_stack

	.section .note.GNU-stack, "", @progbits
