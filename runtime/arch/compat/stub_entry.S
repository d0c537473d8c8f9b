/* stub_entry.S - the stub for a trapped `int $0x80`. It runs as the program's code, with the stack
 * pointer on the call's record. stub.c tells by the labels how far it has got. */
#include "arch/macros.inc"
#include "arch/offsets.h"

#define GETPID_32 20

.macro enter_runtime
1:	lea 2f(%rip), %r11
	jmp arch_entry_wide
	jmp 1b /* two bytes, where a restarted call resumes */
2:
.endm

.macro private_call name
	lea \name(%rip), %rdi
	mov $PRIVATE_CALL, %rax
	enter_runtime
.endm

	.text

function arch_compat_begin
	.cfi_undefined %rip
	/* A seccomp filter that shuts out the 32-bit table must have its say. */
	mov $GETPID_32, %eax
	int $0x80
	test %eax, %eax
	js arch_compat_done
label arch_compat_prepare
	private_call compat_prepare /* which chooses the label to go on at */
label arch_compat_twin
	enter_runtime
label arch_compat_twin_returns
	jmp arch_compat_done
label arch_compat_kernel
	int $0x80
label arch_compat_done
	mov %rax, (%rsp)
	private_call compat_finish
	ud2
label arch_compat_end
end arch_compat_begin

	.section .note.GNU-stack, "", @progbits
