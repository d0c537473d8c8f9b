/* int80.h - for cases that make 32-bit syscalls. Linked at a fixed, low address, their code and
 * static data can be named in 32 bits. */
#pragma once

#include "skip.h"
#include <stdint.h>
#include <sys/resource.h>

#define LOW(pointer) ((uint32_t)(uintptr_t)(pointer))

static inline int call32(int number, uint32_t a, uint32_t b, uint32_t c, uint32_t d, uint32_t e)
{
	__asm__ volatile("int $0x80"
			 : "+a"(number)
			 : "b"(a), "c"(b), "d"(c), "S"(d), "D"(e)
			 : "r8", "r9", "r10", "r11", "memory");
	return number;
}

static inline void need_32_bit_calls(void)
{
	enum { GETPID_32 = 20 };

	OK(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }));
	pid_t child = OK(fork());

	if (!child)
		_exit(call32(GETPID_32, 0, 0, 0, 0, 0) != getpid());
	need(!reap(child), "32-bit syscalls");
}

/* The return from a 32-bit handler clears the upper halves of libc's registers too. */
static inline void *call_keeping_registers(void *function)
{
	void *volatile result;

	__builtin_unwind_init();
	result = ((void *(*)(void *))function)(NULL);
	return result;
}

/* On a new thread, whose stack is low too. */
static inline void run_on_low_stack(void *(*function)(void *))
{
	static _Alignas(4096) char stack[256 * 1024];
	pthread_attr_t attributes;
	pthread_t thread;

	EQ(pthread_attr_init(&attributes), 0);
	EQ(pthread_attr_setstack(&attributes, stack, sizeof(stack)), 0);
	EQ(pthread_create(&thread, &attributes, call_keeping_registers, function), 0);
	join(thread);
}
