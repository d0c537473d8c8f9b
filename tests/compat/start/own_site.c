/* Usage: own_site [ROOT]. A thread makes calls from a site of this program's, with no TLS. */
#include "skip.h"
#include <sys/syscall.h>

enum { CALLS = 1000 };

static void *call(void *unused)
{
	for (int i = 0; i < CALLS; i++) {
		long result;

		__asm__ volatile("rdfsbase %%rbx; wrfsbase %%rdx; mov %1, %%eax; syscall;"
				 "wrfsbase %%rbx"
				 : "=&a"(result)
				 : "i"(SYS_getpid), "d"(0L)
				 : "rbx", "rcx", "r11", "memory");
		EQ(result, getpid());
	}
	return unused;
}

int main(int argc, char **argv)
{
	if (argc > 1)
		need(!chroot(argv[1]), "the right to chroot");
	run_threads(1, call);
}
