/* The end of a vfork child with CLONE_CHILD_CLEARTID wakes a thread that waits for it. */
#include "check.h"
#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>

static _Alignas(16) char stack[64 * 1024];
static atomic_int word = 1;

static void *await_end(void *unused)
{
	while (word)
		syscall(SYS_futex, &word, FUTEX_WAIT, 1, NULL);
	return unused;
}

static int do_nothing(void *unused __attribute__((unused)))
{
	return 0;
}

int main(void)
{
	pthread_t waiter = start(await_end, 0);

	/* A requeue to the same word counts its waiters. */
	while (!OK(syscall(SYS_futex, &word, FUTEX_REQUEUE, 0, 1L, &word)))
		sched_yield();
	EQ(reap(OK(clone(do_nothing, stack + sizeof(stack),
			 CLONE_VM | CLONE_VFORK | CLONE_CHILD_CLEARTID | SIGCHLD, NULL, NULL, NULL,
			 &word))),
	   0);
	join(waiter);
}
