/* A process can make its first thread from a coroutine with little stack. */
#include "check.h"
#include <sys/mman.h>
#include <ucontext.h>

enum { GUARD = 64 * 1024, STACK = 8 * 1024 };

static void *echo(void *arg)
{
	return arg;
}

static void make_thread(void)
{
	EQ(join(start(echo, 7)), 7);
}

int main(void)
{
	char *block = mmap(NULL, GUARD + STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ucontext_t caller, coroutine;

	OK(mprotect(block + GUARD, STACK, PROT_READ | PROT_WRITE));
	OK(getcontext(&coroutine));
	coroutine.uc_stack = (stack_t){ .ss_sp = block + GUARD, .ss_size = STACK };
	coroutine.uc_link = &caller;
	makecontext(&coroutine, make_thread, 0);
	OK(swapcontext(&caller, &coroutine));
}
