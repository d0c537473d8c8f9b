/* bystander_calls.S - the calls of bystander.h. */
#include "arch/macros.inc"

/* In the kernel's ucontext. */
#define FRAME_STACK_FLAGS 24
#define FRAME_RBP 120
#define FRAME_RSP 160
#define FRAME_RIP 168
#define FRAME_CS 184
#define FRAME_MASK 296
#define FRAME_BYTES 304
/* Among the words for iretq. */
#define RETURN_SS 32

	.text

function arch_set_mask
	push_callee_saved
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	mov %rdi, %rdx
	sub $FRAME_BYTES, %rsp
	mov %rsp, %rdi
	mov $FRAME_BYTES, %ecx
	xor %eax, %eax
	rep stosb
	movl $-1, FRAME_STACK_FLAGS(%rsp) /* invalid, so the alternate stack stays as it is */
	mov %rbp, FRAME_RBP(%rsp)
	mov %rbp, FRAME_RSP(%rsp)
	lea pop_and_return(%rip), %rax
	mov %rax, FRAME_RIP(%rsp)
	mov %cs, FRAME_CS(%rsp)
	mov %rdx, FRAME_MASK(%rsp)
	jmp arch_signal_return
	.cfi_def_cfa_register %rsp
pop_and_return:
	pop_callee_saved
	ret
end arch_set_mask

function arch_clone_32_bit
	push_callee_saved
	mov %rdx, %r14
	mov %rcx, %r12
	mov %r8, %r13
	mov %edi, %eax
	mov (%rsi), %ebx
	mov 8(%rsi), %ecx
	mov 16(%rsi), %edx
	mov 32(%rsi), %edi
	mov 24(%rsi), %esi
	int $0x80
	movslq %eax, %rax
	test %rax, %rax
	jnz pop_and_return
	.cfi_undefined %rip
	mov %r13, %rsp
	and $-16, %rsp
	mov %r12, %rdi
	xor %ebp, %ebp
	call *%r14
	ud2
end arch_clone_32_bit

/* The program goes on at r11. bystander_leave_call() tells by the labels how far this has got. */
function arch_exempt_syscall
	.cfi_def_cfa %rsp, 0
	.cfi_register %rip, %r11
	lea -RED_ZONE - 8(%rsp), %rsp
	.cfi_adjust_cfa_offset RED_ZONE + 8
	mov %r11, (%rsp)
	.cfi_rel_offset %rip, 0
label arch_exempt_begins
	syscall
label arch_exempt_returns
	mov (%rsp), %rcx
	.cfi_register %rip, %rcx
	lea RED_ZONE + 8(%rsp), %rsp
	.cfi_def_cfa_offset 0
label arch_exempt_leaves
	jmp *%rcx
end arch_exempt_syscall

/* The call leaves no register free, and the program may be in 32-bit mode. */
function arch_exempt_32_bit
	.cfi_undefined %rip
	/* No interrupt comes just after this, so only a call that was rewound is found there. */
	mov RETURN_SS(%rsp), %ss
label arch_exempt_32_bit_begins
	int $0x80
label arch_exempt_32_bit_returns
	iretq
label arch_sigreturn_32_bit
	int $0x80
end arch_exempt_32_bit

	.section .note.GNU-stack, "", @progbits
