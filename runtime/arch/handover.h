/* handover.h - what the library's code needs of the CPU while it runs as part of the program. */
#pragma once

#include "arch/context.h"

/* Moves to another stack, where `value` is what that side's own hand-over returns. It comes back by
 * a jump, so a caller that makes this its tail call suffers no mispredicted return. */
int arch_hand_over(void **from, void *to, int value);
/* Makes a stack on which a hand-over calls function(argument), which must not return. */
void *arch_prepare_stack(void *top, void (*function)(void *), void *argument);

/* Valgrind knows this sequence, which does nothing on a real CPU, and then the answer is 0. */
static inline uintptr_t arch_ask_valgrind(uintptr_t request, uintptr_t first, uintptr_t second)
{
	uintptr_t words[6] = { request, first, second }, answer = 0;

	__asm__ volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi\n\t"
			 "xchgq %%rbx, %%rbx"
			 : "+d"(answer)
			 : "a"(words)
			 : "cc", "memory");
	return answer;
}

/* One instruction, so the answer holds even if the thread then moves to another carrier. */
static inline struct context *program_context(void)
{
	struct context *context;

	__asm__ volatile("mov %%gs:%c1, %0" : "=r"(context) : "i"(CPU_PROGRAM));
	return context;
}
