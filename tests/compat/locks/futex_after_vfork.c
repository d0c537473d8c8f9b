/* Threads that wait across a vfork all go on if their word changes long before the wake. */
#include "check.h"
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>

enum { WAITERS = 16 };
static atomic_int gate, passed;

static void *wait_at_gate(void *arg)
{
	while (!gate)
		syscall(SYS_futex, &gate, FUTEX_WAIT_PRIVATE, 0, NULL);
	passed++;
	return arg;
}

int main(void)
{
	pthread_t t[WAITERS];

	for (int i = 0; i < WAITERS; i++)
		t[i] = start(wait_at_gate, 0);
	sleep_ms(20);
	pid_t child = vfork();

	if (child == 0)
		_exit(0);
	EQ(reap(OK(child)), 0);
	sleep_ms(800);
	EQ(passed, 0);
	gate = 1;
	sleep_ms(400);
	OK(syscall(SYS_futex, &gate, FUTEX_WAKE_PRIVATE, WAITERS));
	for (int i = 0; i < WAITERS; i++)
		join(t[i]);
	EQ(passed, WAITERS);
}
