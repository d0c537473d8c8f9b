/* A counter for each CPU, kept with a restartable sequence. */
#pragma once
#include "check.h"
#include <sched.h>
#include <sys/rseq.h>

enum { SIGNATURE = RSEQ_SIG };
static long counters[CPU_SETSIZE][8];

/* Adds one to its CPU's counter, without a lock. False if it must try again. */
static inline int try_increment(struct rseq *area)
{
	int cpu = *(volatile int *)&area->cpu_id;
	CHECK((unsigned)cpu, <, CPU_SETSIZE);
	__asm__ goto(".pushsection .data.rel.ro, \"aw\"\n .balign 32\n"
		     "0: .long 0, 0\n .quad 1f, 2f - 1f, 4f\n .popsection\n"
		     "   lea 0b(%%rip), %%rax\n mov %%rax, %[section]\n"
		     "1: cmp %[cpu], %[now]\n jne 4f\n"
		     "   mov (%[counter]), %%rax\n"
		     "   mov $200, %%ecx\n 3: dec %%ecx\n jnz 3b\n" /* widens the window */
		     "   inc %%rax\n mov %%rax, (%[counter])\n"
		     "2: jmp 5f\n .long %c[signature]\n"
		     "4: jmp %l[again]\n 5:" ::[section] "m"(area->rseq_cs),
		     [now] "m"(area->cpu_id), [cpu] "r"(cpu), [counter] "r"(counters[cpu]),
		     [signature] "i"(SIGNATURE)
		     : "rax", "rcx", "memory", "cc"
		     : again);
	return 1;
again:
	return 0;
}
