/* Stands in for the runtime's entry stubs: counts the call and passes it to the kernel. */
	.globl diverted_calls
	.hidden diverted_calls, patch_hooks

	.text
entry:
	lea -128(%rsp), %rsp
	push %r11
	pushf
	lock incq diverted_calls(%rip)
	popf
	syscall
	pop %r11
	lea 128(%rsp), %rsp
	jmp *%r11

set_hooks:
	lea entry(%rip), %rax
	mov %rax, patch_hooks(%rip)
	mov %rax, patch_hooks + 8(%rip)
	ret

	.section .init_array, "aw"
	.quad set_hooks

	.bss
	.balign 8
diverted_calls:
	.quad 0

	.section .note.GNU-stack, "", @progbits
