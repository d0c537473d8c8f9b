/* A child that shares memory does not keep the last thread from being alone. It goes on working,
 * and can wake a thread that is made later. */
#include "alone.h"
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>

static _Alignas(16) char stack[64 * 1024];
static atomic_int word;

static void *do_nothing(void *unused)
{
	return unused;
}

static int wake_one(void *unused __attribute__((unused)))
{
	while (!syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1))
		sched_yield();
	return 0;
}

static void *await_wake(void *unused)
{
	EQ(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL), 0);
	return unused;
}

static long unshare_by_libc(int flags)
{
	return unshare(flags);
}

int main(void)
{
	join(start(do_nothing, 0));
	pid_t child = OK(clone(wake_one, stack + sizeof(stack), CLONE_VM | SIGCHLD, NULL));

	prove_alone(unshare_by_libc);
	FAILS(unshare(CLONE_VM), EINVAL);
	join(start(await_wake, 0));
	EQ(reap(child), 0);
}
