/* instructions.h - the single instructions that C cannot say. base/ rests on this header, so it
 * includes nothing of the runtime's. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PAGE_BYTES 4096UL

#ifdef __clang_analyzer__ /* it cannot see that the instruction writes through its arguments */
long sys6(long number, long a, long b, long c, long d, long e, long f);
#else
static inline long sys6(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d;
	register long r8 __asm__("r8") = e;
	register long r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}
#endif

/* For the body of a spin. */
static inline void cpu_relax(void)
{
	__builtin_ia32_pause();
}

/* Runs at one rate on every CPU. */
static inline uint64_t cpu_counter(void)
{
	return __builtin_ia32_rdtsc();
}

/* Needs the right to read the counter. */
static inline unsigned cpu_number(void)
{
	enum { NUMBER_MASK = 0xfff }; /* Linux keeps the node above it */
	unsigned place;

	__builtin_ia32_rdtscp(&place);
	return place & NUMBER_MASK;
}

/* These two use no vector register. The copy goes upward. */
static inline void cpu_copy(void *to, const void *from, size_t size)
{
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static inline void cpu_fill(void *to, int byte, size_t size)
{
	__asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(byte) : "memory");
}
