/* futex_wait and futex_wake take FUTEX2_NUMA and FUTEX2_MPOL on every thread, and fill in the node.
 * A lock library that finds these flags at start-up (Linux 6.16) goes on to use them everywhere. */
#include "check.h"
#include <linux/futex.h>
#include <sys/syscall.h>

enum { SYS_WAKE = 454, SYS_WAIT, PRIVATE_32 = 2 | FUTEX_PRIVATE_FLAG };
enum { NUMA = 4, MPOL = 8, NO_NODE = -1 };
static volatile struct {
	_Alignas(8) int value;
	int node;
} futex = { 0, NO_NODE };

static long wake(long flags)
{
	return syscall(SYS_WAKE, &futex, 0xffffffffUL, 1, PRIVATE_32 | flags);
}

static void *waiter(void *flags)
{
	OK(syscall(SYS_WAIT, &futex, 0UL, 0xffffffffUL, PRIVATE_32 | (long)flags, NULL, 0));
	return NULL;
}

int main(void)
{
	const int choices[] = { NUMA, MPOL, NUMA | MPOL };
	if (wake(NUMA | MPOL) < 0)
		return puts("no FUTEX2_NUMA or FUTEX2_MPOL"), 77;
	for (int i = 0; i < 3; i++) {
		futex.node = NO_NODE;
		pthread_t t = start(waiter, choices[i]);
		while (OK(wake(choices[i])) == 0)
			sleep_ms(1);
		join(t);
		EQ(futex.node != NO_NODE, (choices[i] & NUMA) != 0);
	}
}
