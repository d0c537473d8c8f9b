/* Stands in for the runtime's entry stubs: counts the call and passes it to the kernel. */
	.globl arch_entry_narrow, arch_entry_wide, diverted_calls
	.hidden diverted_calls

	.text
arch_entry_narrow:
arch_entry_wide:
	lea -128(%rsp), %rsp
	push %r11
	pushf
	lock incq diverted_calls(%rip)
	popf
	syscall
	pop %r11
	lea 128(%rsp), %rsp
	jmp *%r11

	.bss
	.balign 8
diverted_calls:
	.quad 0

	.section .note.GNU-stack, "", @progbits
