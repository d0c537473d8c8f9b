/* A requeue compares and moves in one step: whoever changes the word and then looks at the target
 * either makes it fail, or finds the waiter there. */
#include "check.h"
#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>

enum { LONGEST_MS = 1000, SPINS = 2000, DELAYS = 251 };
static struct {
	_Alignas(128) atomic_int value;
} from, to, begun, ended;
static atomic_int found, over;

static long move(atomic_int *source, atomic_int *target)
{
	return syscall(SYS_futex, source, FUTEX_CMP_REQUEUE_PRIVATE, 0, 1, target, 0);
}

static void await(atomic_int *count, int round)
{
	for (int i = 0; *count < round; i++)
		if (i > SPINS)
			sched_yield();
}

static void *wait_once(void *arg)
{
	OK(syscall(SYS_futex, &from.value, FUTEX_WAIT_PRIVATE, 0, NULL));
	return arg;
}

static void *change_and_look(void *arg)
{
	for (int round = 1; await(&begun.value, round), !over; round++) {
		from.value = 1;
		found = OK(syscall(SYS_futex, &to.value, FUTEX_REQUEUE_PRIVATE, 0, 1, &to.value));
		ended.value = round;
	}
	return arg;
}

int main(void)
{
	pthread_t waiter = start(wait_once, 0);

	while (!OK(move(&from.value, &from.value)))
		sleep_ms(1);
	pthread_t changer = start(change_and_look, 0);

	for (long round = 1, began = now_ms(); now_ms() - began < LONGEST_MS; round++) {
		begun.value = round;
		for (volatile int i = 0; i < round % DELAYS; i++)
			continue;
		int moved = move(&from.value, &to.value) == 1;

		await(&ended.value, round);
		EQ(found, moved);
		from.value = 0;
		EQ(move(&to.value, &from.value), moved);
	}
	over = 1;
	begun.value++;
	join(changer);
	EQ(syscall(SYS_futex, &from.value, FUTEX_WAKE_PRIVATE, 1), 1);
	join(waiter);
}
