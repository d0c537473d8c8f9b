/* With and without the private flag, one word is two futexes: a wake or a requeue of the one
 * neither finds nor counts the waiters of the other. */
#include "check.h"
#include <linux/futex.h>
#include <stdint.h>
#include <sys/syscall.h>

enum { SYS_REQUEUE = 456, SHARED = 0, PRIVATE = FUTEX_PRIVATE_FLAG, ALL = INT32_MAX };
static uint32_t word, other;

static void *wait_plainly(void *flag)
{
	return (void *)syscall(SYS_futex, &word, FUTEX_WAIT | (long)flag, 0, NULL);
}

static void *wait_in_vector(void *flag)
{
	const struct futex_waitv asked = { .uaddr = (uintptr_t)&word,
					   .flags = FUTEX_32 | (long)flag };

	return (void *)syscall(SYS_futex_waitv, &asked, 1, 0, NULL, 0);
}

static long wake(uint32_t *at, int flag, int most)
{
	return syscall(SYS_futex, at, FUTEX_WAKE | flag, most);
}

static long move_all(uint32_t *to, int flag)
{
	return syscall(SYS_futex, &word, FUTEX_CMP_REQUEUE | flag, 0, (long)ALL, to, 0);
}

/* A requeue onto the same futex only counts. */
static pthread_t start_waiting(void *(*wait)(void *), int flag)
{
	pthread_t thread = start(wait, flag);

	while (!OK(move_all(&word, flag)))
		sleep_ms(1);
	return thread;
}

static void check(void *(*wait)(void *), int own)
{
	int opposite = own ^ PRIVATE;
	pthread_t first = start_waiting(wait, own);

	EQ(wake(&word, opposite, ALL), 0);
	EQ(move_all(&other, opposite), 0);
	pthread_t second = start_waiting(wait, opposite);

	EQ(wake(&word, opposite, 1), 1);
	EQ(join(second), 0);
	EQ(move_all(&other, own), 1);
	EQ(wake(&other, opposite, ALL), 0);
	EQ(wake(&other, own, ALL), 1);
	EQ(join(first), 0);
}

static void *lock_and_unlock(void *flag)
{
	OK(syscall(SYS_futex, &other, FUTEX_LOCK_PI | (long)flag, 0, NULL));
	return (void *)syscall(SYS_futex, &other, FUTEX_UNLOCK_PI | (long)flag);
}

static void *wait_for_lock(void *flag)
{
	OK(syscall(SYS_futex, &word, FUTEX_WAIT_REQUEUE_PI | (long)flag, 0, NULL, &other));
	return (void *)syscall(SYS_futex, &other, FUTEX_UNLOCK_PI | (long)flag);
}

/* A plain wake is refused where such a waiter is. */
static void await_refusal(uint32_t *at, int flag)
{
	while (!wake(at, flag, 1))
		sleep_ms(1);
	EQ(errno, EINVAL);
}

static long move_to_lock(int flag)
{
	return syscall(SYS_futex, &word, FUTEX_CMP_REQUEUE_PI | flag, 1, (long)ALL, &other, 0);
}

static void check_inheriting(int own)
{
	int opposite = own ^ PRIVATE;

	other = gettid();
	pthread_t locker = start(lock_and_unlock, own), moved = start(wait_for_lock, own);

	await_refusal(&other, own);
	await_refusal(&word, own);
	EQ(wake(&other, opposite, ALL), 0);
	EQ(wake(&word, opposite, ALL), 0);
	EQ(move_to_lock(opposite), 0);
	pthread_t plain = start_waiting(wait_plainly, opposite);

	EQ(move_to_lock(own), 1);
	EQ(move_all(&other, opposite), 1);
	OK(syscall(SYS_futex, &other, FUTEX_UNLOCK_PI | own));
	EQ(join(locker), 0);
	EQ(join(moved), 0);
	EQ(wake(&other, opposite, ALL), 1);
	EQ(join(plain), 0);
}

/* Only some kernels can requeue between two that are named differently. */
static long rename_all(int from)
{
	const struct futex_waitv both[] = {
		{ .uaddr = (uintptr_t)&word, .flags = FUTEX_32 | from },
		{ .uaddr = (uintptr_t)&word, .flags = FUTEX_32 | (from ^ PRIVATE) },
	};
	long moved = syscall(SYS_REQUEUE, both, 0, 0, ALL);

	return moved < 0 ? -errno : moved;
}

static void check_renaming(void *(*wait)(void *), int own, long refusal)
{
	pthread_t thread = start_waiting(wait, own);
	int in_the_end = refusal ? own : own ^ PRIVATE;

	EQ(rename_all(own), refusal ? refusal : 1);
	EQ(wake(&word, in_the_end ^ PRIVATE, ALL), 0);
	EQ(wake(&word, in_the_end, ALL), 1);
	EQ(join(thread), 0);
}

int main(void)
{
	long refusal = rename_all(PRIVATE); /* before the first thread, so the kernel's own */

	for (int own = SHARED; own <= PRIVATE; own += PRIVATE) {
		check(wait_plainly, own);
		check(wait_in_vector, own);
		check_inheriting(own);
		check_renaming(wait_plainly, own, refusal);
		check_renaming(wait_in_vector, own, refusal);
	}
}
