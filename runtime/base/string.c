/* string.c - the few string routines that the runtime and its compiler use.
 * libc's would overwrite the program's vector registers, which the runtime leaves live. */
#include "base/base.h"

void *memcpy(void *restrict to, const void *restrict from, size_t size)
{
	cpu_copy(to, from, size);
	return to;
}

void *memmove(void *to, const void *from, size_t size)
{
	if ((uintptr_t)to - (uintptr_t)from >= size)
		return memcpy(to, from, size);
	while (size--)
		((volatile char *)to)[size] = ((const char *)from)[size];
	return to;
}

void *memset(void *to, int byte, size_t size)
{
	cpu_fill(to, byte, size);
	return to;
}

int memcmp(const void *left, const void *right, size_t size)
{
	const unsigned char *a = left, *b = right;

	for (; size; size--, a++, b++)
		if (*a != *b)
			return *a - *b;
	return 0;
}

size_t strlen(const char *text)
{
	const volatile char *end = text;

	while (*end)
		end++;
	return end - text;
}
