/* A call costs the same whether it is first made early or late in a process's life. Plug-ins that
 * are reloaded at new addresses, and generated code, go through thousands of syscall instructions.
 */
#include "traps.h"

enum { SITES = 10000, TABLED_BYTES = 16, TABLED = 3000 };

extern const char tabled[];
__asm__(".pushsection .text\n.p2align 4\ntabled: .rept 3000\n"
	".cfi_startproc; cld; mov $110, %eax; syscall; ret; .cfi_endproc; .p2align 4\n"
	".endr\n.popsection");

static void nothing(int signal __attribute__((unused)))
{
}

static void take_signal(long signal)
{
	EQ(raise(signal), 0);
}

static void *compare(void *unused)
{
	const char *generated = generate_functions(SITES);
	long early = fewest_steps(TRIES, take_signal, SIGUSR1);

	for (long i = 0; i < SITES; i++)
		call((long)generated + i * GENERATED_BYTES);
	for (long i = 0; i < TABLED; i++)
		call((long)tabled + i * TABLED_BYTES);
	check_patched("the last of many", (long)tabled + (TABLED - 1L) * TABLED_BYTES);
	check_patched("a late one of libc", (long)getegid);
	check_flat("a signal", early, fewest_steps(TRIES, take_signal, SIGUSR1));
	return unused;
}

int main(void)
{
	on_signal(SIGUSR1, nothing, 0);
	join(start(compare, 0));
}
