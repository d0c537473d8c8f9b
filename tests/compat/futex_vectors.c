/* futex_waitv waits on private words and words in shared memory at once, and says which was woken.
 * The newer single-word calls meet the older ones on the same word. */
#include "check.h"
#include <linux/futex.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { WAKE = 454, WAIT, PRIVATE = FUTEX_32 | FUTEX_PRIVATE_FLAG, WORDS = 3 };
static uint32_t own[2], *shared;
static struct futex_waitv words[WORDS];

static void *wait_for_any(void *count)
{
	return (void *)syscall(SYS_futex_waitv, words, count, 0, NULL, 0);
}

static void *wait_for_one(void *arg)
{
	return (void *)syscall(WAIT, own, arg, 1L, PRIVATE, NULL, 0);
}

static _Atomic int interruptions;

static void interrupt(int sig __attribute__((unused)))
{
	interruptions++;
}

static void *wait_with_timeout(void *arg)
{
	const struct timespec distant = { now_ms() / 1000 + 3600, 0 };

	return (void *)syscall(WAIT, own, arg, 1L, PRIVATE, &distant, CLOCK_MONOTONIC);
}

static void wake(void *word, int operation)
{
	while (OK(syscall(SYS_futex, word, operation, 1)) == 0)
		sleep_ms(1);
}

int main(void)
{
	struct timespec past = { 0, 1 };

	shared = mmap(NULL, 4, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	words[0] = (struct futex_waitv){ .uaddr = (uintptr_t)&own[0], .flags = PRIVATE };
	words[1] = (struct futex_waitv){ .uaddr = (uintptr_t)&own[1], .flags = PRIVATE };
	words[2] = (struct futex_waitv){ .uaddr = (uintptr_t)shared, .flags = FUTEX_32 };
	if (syscall(SYS_futex_waitv, NULL, 0, 0, NULL, 0) == -1 && errno != EINVAL)
		return puts("this kernel has no futex_waitv"), 77;
	for (long count = 1; count <= WORDS; count++) {
		for (long i = 0; i < count; i++) {
			pthread_t t = start(wait_for_any, count);

			wake((void *)words[i].uaddr, i == 2 ? FUTEX_WAKE : FUTEX_WAKE_PRIVATE);
			EQ(join(t), i);
		}
		FAILS(syscall(SYS_futex_waitv, words, count, 0, &past, CLOCK_MONOTONIC), ETIMEDOUT);
	}
	words[1].val = 1;
	FAILS(wait_for_any((void *)WORDS), EAGAIN);
	EQ(syscall(SYS_futex, own, FUTEX_WAKE_PRIVATE, 1), 0);
	if (syscall(WAKE, own, 1L, 1, PRIVATE) == -1 && errno == ENOSYS)
		return 0; /* before Linux 6.7 */
	pthread_t t = start(wait_for_one, 0);

	wake(own, FUTEX_WAKE_PRIVATE);
	EQ(join(t), 0);
	t = start(wait_for_any, 1);
	while (OK(syscall(WAKE, own, 1L, 1, PRIVATE)) == 0)
		sleep_ms(1);
	EQ(join(t), 0);
	FAILS(wait_for_one((void *)1), EAGAIN);

	on_signal(SIGUSR1, interrupt, SA_RESTART);
	t = start(wait_with_timeout, 0);
	while (interruptions < 3) {
		sleep_ms(5);
		EQ(pthread_tryjoin_np(t, NULL), EBUSY);
		EQ(pthread_kill(t, SIGUSR1), 0);
	}
	wake(own, FUTEX_WAKE_PRIVATE);
	EQ(join(t), 0);
}
