/* entry.S - between the program and the runtime. See context.h. */
#include <asm/unistd.h>

#include "arch/macros.inc"
#include "arch/offsets.h"

#define SYSCALL_BYTES 0x050f
/* Trap, direction and alignment check: flags that sahf cannot restore. */
#define UNUSUAL_FLAGS 0x40500

/* The caller continues at r11, with the stack as it is. */
.macro cfi_at_site
	.cfi_def_cfa %rsp, 0
	.cfi_register %rip, %r11
.endm

.macro save_registers to
	mov %rdi, CONTEXT_RDI(\to)
	mov %rsi, CONTEXT_RSI(\to)
	mov %rdx, CONTEXT_RDX(\to)
	mov %r10, CONTEXT_R10(\to)
	mov %r8, CONTEXT_R8(\to)
	mov %r9, CONTEXT_R9(\to)
	mov %rax, CONTEXT_RAX(\to)
	mov %r11, CONTEXT_RIP(\to)
	mov %rbx, CONTEXT_RBX(\to)
	mov %rbp, CONTEXT_RBP(\to)
	mov %r12, CONTEXT_R12(\to)
	mov %r13, CONTEXT_R13(\to)
	mov %r14, CONTEXT_R14(\to)
	mov %r15, CONTEXT_R15(\to)
.endm

.macro load_registers from
	mov CONTEXT_RDI(\from), %rdi
	mov CONTEXT_RSI(\from), %rsi
	mov CONTEXT_RDX(\from), %rdx
	mov CONTEXT_R10(\from), %r10
	mov CONTEXT_R8(\from), %r8
	mov CONTEXT_R9(\from), %r9
	mov CONTEXT_RAX(\from), %rax
	mov CONTEXT_RBX(\from), %rbx
	mov CONTEXT_RBP(\from), %rbp
	mov CONTEXT_R12(\from), %r12
	mov CONTEXT_R13(\from), %r13
	mov CONTEXT_R14(\from), %r14
	mov CONTEXT_R15(\from), %r15
.endm

/* Only rcx is free here, and the flags are the program's: hence lea and jrcxz. The loads may fault,
 * as bases.h explains; the handler then goes on at arch_pass_through. */
.macro choose_mode entry
	mov arch_active(%rip), %ecx
	jrcxz dormant
	mov %gs:CPU_PROGRAM, %rcx
	jrcxz to_kernel
	mov %gs:CPU_MARK_FROM_TLS, %rcx
	mov %fs:(%rcx), %rcx
	lea -BASES_MARK(%rcx), %rcx
	jrcxz 9f
	jmp arch_pass_through
9:	mov %gs:CPU_PROGRAM, %rcx
	movw $\entry, CONTEXT_ENTRY(%rcx) /* which clears CONTEXT_HAS_GS_BASE */
.endm

	.section .rodata
	.balign 8
mark:
	.quad BASES_MARK

	.text

/* A signal that finds the program here, before CPU_PROGRAM is cleared, moves it back to its site. */
function arch_entry_wide
	cfi_at_site
	choose_mode ENTRY_WIDE
	jmp enter

dormant:
	lea -__NR_clone(%rax), %ecx
	jrcxz 1f
	lea -__NR_clone3(%rax), %ecx
	jrcxz 1f
to_kernel:
	jmp arch_pass_through
1:	jmp dormant_clone

label arch_entry_narrow
	choose_mode ENTRY_NARROW
enter:
	save_registers %rcx
	mov %rsp, CONTEXT_RSP(%rcx)
	/* Last, since tools take it to mean that the context is whole. */
	movq $0, %gs:CPU_PROGRAM
label arch_entry_end
	mov %rcx, %rbx
	cfi_in_context
	mov %gs:CPU_STACK, %rsp
	pushfq
	pop %rax
	mov %rax, CONTEXT_FLAGS(%rbx)
	test $UNUSUAL_FLAGS, %eax
	jnz clear_flags
call_hook:
	mov %rbx, %rdi
	call *arch_hooks + HOOK_SYSCALL(%rip)
leave:
	mov %rax, %r11
	.cfi_undefined %rip
	lea mark(%rip), %rax
	sub CONTEXT_TLS(%r11), %rax
	mov %rax, %gs:CPU_MARK_FROM_TLS /* before CPU_PROGRAM, which the stub reads first */

/* A signal that finds the runtime in here restarts it at arch_attend: the context is intact. */
label arch_exit_begin
	mov %r11, %gs:CPU_PROGRAM
	cmpb $0, CONTEXT_ATTENTION(%r11)
	jne 3f
	cmpb $ENTRY_INTERRUPTED, CONTEXT_ENTRY(%r11)
	je 2f
	mov CONTEXT_FLAGS(%r11), %eax
	test $UNUSUAL_FLAGS, %eax
	jnz 2f
	/* Far cheaper than popf. The addition overflows just if the overflow flag was set. */
	xchg %al, %ah
	and $8, %al
	add $0x7f, %al
	sahf
	load_registers %r11
	mov CONTEXT_RIP(%r11), %rcx
	mov CONTEXT_RSP(%r11), %rsp
	jmp *%rcx

	/* iretq needs no free register, and leaves the red zone alone. */
2:	cmpb $0, CONTEXT_HAS_GS_BASE(%r11)
	jne 4f
5:	mov %ss, %eax
	push %rax
	push CONTEXT_RSP(%r11)
	mov CONTEXT_FLAGS(%r11), %ecx
	push %rcx
	mov %cs, %ecx
	btq $FLAG_32_BIT_CODE, CONTEXT_FLAGS(%r11)
	jnc 6f
	mov %eax, %ds /* such code needs flat data segments too */
	mov %eax, %es
	mov $CODE_SEGMENT_32, %ecx
6:	push %rcx
	push CONTEXT_RIP(%r11)
	load_registers %r11
	mov CONTEXT_RCX(%r11), %rcx
	mov CONTEXT_R11(%r11), %r11
	iretq

4:	mov %r11, %rbx
	movq $0, %gs:CPU_PROGRAM
	jmp fetch_gs_base
leave_with_gs_base:
	mov %r11, %gs:CPU_PROGRAM
	cmpb $0, CONTEXT_ATTENTION(%r11)
	jne 3f
	wrgsbase %rax
	jmp 5b

3:	mov %r11, %rbx
	movq $0, %gs:CPU_PROGRAM
label arch_exit_end

/* The context is in rbx, and CPU_PROGRAM is clear. */
label arch_attend
	cfi_in_context
	mov %gs:CPU_STACK, %rsp
	mov %rbx, %rdi
	call *arch_hooks + HOOK_ATTENTION(%rip)
	jmp leave

clear_flags:
	push $0
	popfq
	jmp call_hook

fetch_gs_base:
	mov %rbx, %rdi
	call bases_own_gs
	mov %rbx, %r11
	jmp leave_with_gs_base

/* A handler sends the program to these like to arch_attend, on the kernel thread's stack. */
label arch_attend_with_gs_base
	mov %rbx, %rdi
	call bases_keep
	jmp arch_attend
label arch_call_with_gs_base
	mov %rbx, %rdi
	call bases_keep
label arch_call
	jmp call_hook

label arch_run_program
	mov %rdi, %rax
	mov %gs:CPU_STACK, %rsp
	jmp leave
end arch_entry_wide

/* Uses the site's own instruction if it is still there, as it is wherever a stack may change. */
	.section weft_dispatched, "ax", @progbits /* dispatch exempts only what lies before this */
function arch_pass_through
	cfi_at_site
	movzwl -2(%r11), %ecx
	lea -SYSCALL_BYTES(%rcx), %ecx
	jrcxz 1f
	.cfi_remember_state
	lea -RED_ZONE(%rsp), %rsp
	.cfi_adjust_cfa_offset RED_ZONE
	push %r11
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %rip, 0
	syscall
label arch_passed_through
	pop %r11
	.cfi_adjust_cfa_offset -8
	.cfi_register %rip, %r11
	lea RED_ZONE(%rsp), %rsp
	.cfi_restore_state
	jmp *%r11
1:	lea -2(%r11), %rcx
	jmp *%rcx
end arch_pass_through

	.text

function dormant_clone
	cfi_at_site
	mov %rsp, %rcx
	.cfi_def_cfa_register %rcx
	lea -RED_ZONE(%rsp), %rsp
	pushfq
	sub $CONTEXT_BYTES, %rsp
	and $-16, %rsp
	save_registers %rsp
	mov %rcx, CONTEXT_RSP(%rsp)
	mov -(RED_ZONE + 8)(%rcx), %rax
	mov %rax, CONTEXT_FLAGS(%rsp)
	mov %rsp, %rbx
	cfi_in_context
	cld
	mov %rbx, %rdi
	call *arch_hooks + HOOK_DORMANT_CLONE(%rip)
	.cfi_undefined %rip
	load_registers %rsp
	mov CONTEXT_RIP(%rsp), %r11
	push CONTEXT_FLAGS(%rsp)
	popfq
	mov CONTEXT_RSP(%rsp), %rsp
	jmp arch_pass_through
end dormant_clone

function arch_program_syscall
	mov %rdi, %rax
	mov %rsi, %rdi
	mov %rdx, %rsi
	mov %rcx, %rdx
	mov %r8, %r10
	mov %r9, %r8
1:	lea 2f(%rip), %r11
	jmp arch_entry_narrow
	jmp 1b /* two bytes, where a restarted call resumes */
2:	ret
end arch_program_syscall

	.section .note.GNU-stack, "", @progbits
