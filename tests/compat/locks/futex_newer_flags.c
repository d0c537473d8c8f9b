/* Futex calls with flags of recent kernels wait and wake. */
#include "skip.h"
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>

enum { CALL_WAKE = 454, CALL_WAIT, SIZE_32 = 2, HAS_NODE = 4, FOLLOWS_POLICY = 8, UNKNOWN = 64 };
static _Alignas(8) struct {
	atomic_uint word;
	int node;
} futex = { 0, -1 };

static long wake(long flags)
{
	return syscall(CALL_WAKE, &futex, 0xffffffffL, 1, flags | SIZE_32 | FUTEX_PRIVATE_FLAG);
}

static void *wait_once(void *flags)
{
	return (void *)syscall(CALL_WAIT, &futex, 0L, 0xffffffffL,
			       (long)flags | SIZE_32 | FUTEX_PRIVATE_FLAG, NULL, 0);
}

static void *test(void *flags)
{
	pthread_t t = start(wait_once, (long)flags);

	while (!OK(wake((long)flags)))
		sleep_ms(1);
	EQ(join(t), 0);
	FAILS(wake(UNKNOWN), EINVAL);
	FAILS(syscall(SYS_futex, &futex, 100, 1), ENOSYS);
	return flags;
}

int main(void)
{
	need(wake(HAS_NODE | FOLLOWS_POLICY) == 0, "futexes with a node");
	join(start(test, HAS_NODE));
	join(start(test, FOLLOWS_POLICY));
}
