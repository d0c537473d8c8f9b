/* stacks.S - moving the runtime between stacks, and starting kernel threads. See context.h. */
#include <asm/unistd.h>

#include "arch/macros.inc"

	.text

function arch_switch_stack
	push_callee_saved
	mov %rsp, (%rdi)
	mov %rsi, %rsp
	mov %rdx, %rax
resume:
	pop_callee_saved
	ret
end arch_switch_stack

/* `from` is read again at the end: by then another kernel thread may be the one waiting there. */
function arch_call_on_stack
	push_callee_saved
	mov %rsp, (%rdi)
	mov %rdi, %rbx
	/* The frame is at *rbx + 56 (DW_CFA_def_cfa_expression). */
	.cfi_escape 0x0f, 5, 0x73, 0, 0x06, 0x23, 56
	mov %rsi, %rsp
	mov %rcx, %rdi
	call *%rdx
	mov (%rbx), %rsp
	jmp resume
end arch_call_on_stack

/* An unwinder skips the stack at `from`: that may have begun with another thread's call, and some
 * give up at a caller that lies lower. */
function arch_call_for_program
	.cfi_signal_frame
	push_callee_saved
	mov %rsp, (%rdi)
	mov %rdi, %r12
	mov %rcx, %rbx
	cfi_in_context
	mov %rsi, %rsp
	mov %rcx, %rdi
	call *%rdx
	mov (%r12), %rsp
	jmp resume
end arch_call_for_program

function arch_move_to_stack
	.cfi_undefined %rip
	mov %rdi, %rsp
	mov %rdx, %rdi
	xor %ebp, %ebp
	call *%rsi
	ud2
end arch_move_to_stack

/* Only above a signal frame does gdb follow a caller whose stack lies below its callee's. */
function arch_call_beneath
	.cfi_signal_frame
	mov %rdi, %rbx
	cfi_in_context
	and $-16, %rsp
	mov %rdx, %rdi
	call *%rsi
	ud2
end arch_call_beneath

function arch_clone
	push_callee_saved
	mov %rdx, %rbx
	mov %rcx, %r12
	mov %r8, %r13
	mov %rdi, %rax
	mov (%rsi), %rdi
	mov 16(%rsi), %rdx
	mov 24(%rsi), %r10
	mov 32(%rsi), %r8
	mov 8(%rsi), %rsi
	syscall
	test %rax, %rax
	jnz resume
	.cfi_undefined %rip
	test %r13, %r13
	cmovnz %r13, %rsp
	and $-16, %rsp
	mov %r12, %rdi
	xor %ebp, %ebp
	call *%rbx
	ud2
end arch_clone

function arch_exit_unmapping
	.cfi_undefined %rip
	mov $__NR_munmap, %eax
	syscall
	xor %edi, %edi
	mov $__NR_exit, %eax
	syscall
end arch_exit_unmapping

	.section .note.GNU-stack, "", @progbits
