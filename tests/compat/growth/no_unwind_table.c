/* A syscall in code that has no unwind table and is padded with int3 costs what it costs in other
 * code. Go's runtime is such code, and makes every one of its syscalls itself. */
#include "traps.h"

#define FUNCTION(name, body)                                                   \
	long name(void);                                                       \
	__asm__(".pushsection .text\nint3\n.p2align 5, 0xcc\n" #name ": " body \
		"\n.p2align 5, 0xcc\n.popsection")

FUNCTION(loads_first, "mov $110, %eax; syscall; cmp $-4095, %rax; ret");
FUNCTION(has_no_padding, "cld; mov $110, %eax; syscall; .nops 23; ret");
FUNCTION(takes_any_number, "push $110; pop %rax; syscall; test %eax, %eax; jns 1f; ret; 1: ret");

static void *compare(void *unused)
{
	check_patched("loads_first", (long)loads_first);
	check_patched("has_no_padding", (long)has_no_padding);
	check_patched("takes_any_number", (long)takes_any_number);
	EQ(loads_first(), getppid());
	EQ(has_no_padding(), getppid());
	EQ(takes_any_number(), getppid());
	return unused;
}

int main(void)
{
	join(start(compare, 0));
}
