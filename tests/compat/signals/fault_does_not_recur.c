/* A thread that faults ends the process with that signal, whether or not the fault's cause lasts.
 */
#include "check.h"
#include <sys/mman.h>
#include <sys/resource.h>

enum { ROUNDS = 30 };
static volatile char *page;

static void *flicker(void *arg)
{
	for (;;) {
		OK(mprotect((void *)page, 1, PROT_NONE));
		OK(mprotect((void *)page, 1, PROT_READ));
	}
	return arg;
}

static void *fault(void *sig)
{
	volatile int zero = 0, ten = 10;

	if ((long)sig == SIGILL)
		__builtin_trap();
	if ((long)sig == SIGTRAP)
		__asm__ volatile("int3");
	if ((long)sig == SIGFPE)
		zero = ten / zero; /* NOLINT(clang-analyzer-core.DivideZero) */
	while ((long)sig == SIGSEGV)
		(void)*page;
	return NULL;
}

static void expect_death(int sig)
{
	pid_t child = OK(fork());

	if (!child) {
		start(flicker, 0);
		_exit((int)join(start(fault, sig)));
	}
	EQ(reap(child), -sig);
}

int main(void)
{
	OK(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }));
	page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	expect_death(SIGILL);
	expect_death(SIGTRAP);
	expect_death(SIGFPE);
	for (int i = 0; i < ROUNDS; i++)
		expect_death(SIGSEGV);
	join(start(fault, 0));
}
