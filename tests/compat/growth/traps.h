/* Tells a site that is patched from one that traps. */
#pragma once

#include "steps.h"
#include <sys/mman.h>

enum { TRIES = 100, GENERATED_BYTES = 8 };

/* Makes so many functions that return getppid(). Their sites always trap. */
static inline char *generate_functions(size_t count)
{
	static const unsigned char code[GENERATED_BYTES] = { 0xb8, 110, 0, 0, 0, 0x0f, 0x05, 0xc3 };
	char *all = mmap(NULL, count * sizeof code, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(all, !=, MAP_FAILED);
	for (size_t i = 0; i < count; i++)
		memcpy(all + i * sizeof code, code, sizeof code);
	OK(mprotect(all, count * sizeof code, PROT_READ | PROT_EXEC));
	return all;
}

static inline void call(long function)
{
	CHECK(((int (*)(void))function)(), >=, 0);
}

/* The function makes one call that weft passes straight to the kernel. */
static inline void check_patched(const char *name, long function)
{
	long patched = fewest_steps(TRIES, call, (long)getppid);
	long trapping = fewest_steps(TRIES, call, (long)generate_functions(1));
	long own = fewest_steps(TRIES, call, function);

	dprintf(2, "%s: %ld steps, where libc takes %ld and a trap %ld\n", name, own, patched,
		trapping);
	if (counts_steps())
		CHECK(own, <, (patched + CHECK(trapping, >, patched)) / 2);
}
