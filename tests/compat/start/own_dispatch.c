/* A program that dispatches its own syscalls, as Wine does, goes on doing so after its first
 * thread. */
#include "skip.h"
#include <sys/prctl.h>
#include <sys/syscall.h>

static volatile char selector = SYSCALL_DISPATCH_FILTER_ALLOW;
static volatile sig_atomic_t dispatched;

static void note(int signal __attribute__((unused)))
{
	selector = SYSCALL_DISPATCH_FILTER_ALLOW;
	dispatched++;
}

static void *nothing(void *unused)
{
	return unused;
}

int main(void)
{
	on_signal(SIGSYS, note, 0);
	need(!prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &selector),
	     "syscall dispatch");
	join(start(nothing, 0));
	selector = SYSCALL_DISPATCH_FILTER_BLOCK;
	syscall(SYS_getppid);
	selector = SYSCALL_DISPATCH_FILTER_ALLOW;
	EQ(dispatched, 1);
}
