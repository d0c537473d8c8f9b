/* Code whose syscall has already run can be unprotected, read, rewritten and discarded like any
 * other. Hook libraries and live patchers do that to running programs. */
#include "skip.h"
#include <sys/mman.h>
#include <sys/syscall.h>

enum { PAGE = 4096, NUMBER_AT = 2, CODE_BYTES = 32 };

/* Each makes the syscall whose number it holds, and has a page to itself. */
long padded(void), tight(void);
#define ROUTINE(name, filler)                                                             \
	".pushsection .text\n .balign 4096, 0x50\n .cfi_startproc\n .fill 256, 1, 0x50\n" \
	".cfi_endproc\n" name ": .cfi_startproc\n cld\n mov $39, %eax\n syscall\n ret\n"  \
	".fill 7, 1, " filler "\n .balign 4096, 0x50\n .cfi_endproc\n .popsection\n"
__asm__(ROUTINE("padded", "0x90") ROUTINE("tight", "0x50"));

static void protect(char *code, int protection)
{
	need(!mprotect(code - (long)code % PAGE, PAGE, protection), "writable code");
}

static void expect_protection(const char *code, const char *wanted)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512], *rest = line;

	while (fgets(line, sizeof line, maps))
		if (strtoul(line, &rest, 16) <= (unsigned long)code &&
		    strtoul(rest + 1, &rest, 16) > (unsigned long)code)
			break;
	EQ(strncmp(rest + 1, wanted, 3), 0);
	EQ(fclose(maps), 0);
}

static void run(char *code, long wanted)
{
	for (int i = 0; i < 3; i++)
		EQ(((long (*)(void))code)(), wanted);
}

static void *rewrite(void *argument)
{
	char *code = argument, original[CODE_BYTES];
	const int live_bytes = 9;

	memcpy(original, code, sizeof original);
	run(code, getpid());
	for (int round = 0; round < 3; round++) {
		protect(code, PROT_READ | PROT_WRITE);
		EQ(memcmp(code, original, live_bytes), 0);
		code[NUMBER_AT] = (char)SYS_gettid;
		protect(code, PROT_READ | PROT_EXEC);
		run(code, gettid());
		expect_protection(code, "r-x");

		protect(code, PROT_READ | PROT_WRITE | PROT_EXEC);
		run(code, gettid());
		code[NUMBER_AT] = SYS_getppid;
		run(code, getppid());
		expect_protection(code, "rwx");

		protect(code, PROT_READ | PROT_EXEC);
		run(code, getppid());
		OK(madvise(code - (long)code % PAGE, PAGE, MADV_DONTNEED));
		run(code, getpid());
	}
	protect(code, PROT_EXEC);
	run(code, getpid());
	expect_protection(code, "--x");
	return NULL;
}

int main(void)
{
	join(start(rewrite, (long)padded));
	join(start(rewrite, (long)tight));
}
