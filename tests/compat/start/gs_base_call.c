/* Each thread can point its GS base where it likes with arch_prctl, and keeps it while it blocks.
 * Wine finds a thread's data that way, and WebAssembly engines the sandbox's memory. */
#include "skip.h"
#include <asm/prctl.h>
#include <sys/syscall.h>

enum { THREADS = 8 };
static long memory[THREADS][512];

static void *guest(void *arg)
{
	long me = (long)arg, seen, base;
	memory[me][1] = 100 + me;
	OK(syscall(SYS_arch_prctl, ARCH_SET_GS, memory[me]));
	for (int round = 0; round < 10; round++) {
		sleep_ms(1);
		__asm__ volatile("mov %%gs:8, %0" : "=r"(seen) : : "memory");
		EQ(seen, 100 + me);
		OK(syscall(SYS_arch_prctl, ARCH_GET_GS, &base));
		EQ(base, memory[me]);
	}
	return NULL;
}

int main(void)
{
	run_threads(THREADS, guest);
}
