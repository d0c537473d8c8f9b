/* Futexes used through syscall() compare, time out, requeue, match bitsets and count the
 * threads they wake. */
#include "check.h"
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>

enum { WAITERS = 12 };
static int word, other;

static long futex(int *address, int op, int value, long timeout_or_count, int *second, int bits)
{
	return syscall(SYS_futex, address, op | FUTEX_PRIVATE_FLAG, value, timeout_or_count, second,
		       bits);
}

static void *waiter(void *arg)
{
	EQ(futex(&word, FUTEX_WAIT_BITSET, 0, 0, NULL, (long)arg % 2 ? 1 : 2), 0);
	return arg;
}

static void *waker(void *arg)
{
	struct timespec brief = { 0, 20000000 };
	FAILS(futex(&other, FUTEX_WAIT, 1, 0, NULL, 0), EAGAIN);
	FAILS(futex(NULL, FUTEX_WAIT, 0, 0, NULL, 0), EFAULT);
	EQ(futex(NULL, FUTEX_WAKE, 1, 0, NULL, 0), 0);
	FAILS(syscall(SYS_futex, NULL, FUTEX_WAKE, 1), EFAULT);
	FAILS(syscall(SYS_futex, &other, FUTEX_CMP_REQUEUE, 1, 1, NULL, 0), EFAULT);
	long began = now_ms();
	FAILS(futex(&other, FUTEX_WAIT, 0, (long)&brief, NULL, 0), ETIMEDOUT);
	CHECK(now_ms() - began, >=, 20);

	FAILS(futex(&word, FUTEX_CMP_REQUEUE, 0, INT_MAX, &other, 1), EAGAIN);
	for (int moved = 0; moved < WAITERS; sleep_ms(1))
		moved += OK(futex(&word, FUTEX_CMP_REQUEUE, 0, INT_MAX, &other, 0));
	EQ(futex(&word, FUTEX_WAKE, INT_MAX, 0, NULL, 0), 0);
	EQ(futex(&other, FUTEX_WAKE_BITSET, INT_MAX, 0, NULL, 1), WAITERS / 2);
	EQ(futex(&other, FUTEX_WAKE, 1, 0, NULL, 0), 1);
	EQ(futex(&other, FUTEX_WAKE, INT_MAX, 0, NULL, 0), WAITERS / 2 - 1);
	return arg;
}

int main(void)
{
	pthread_t t = start(waker, 0);
	run_threads(WAITERS, waiter);
	join(t);
}
