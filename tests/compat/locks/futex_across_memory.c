/* Waiters follow a requeue between private and shared memory, and are woken by a child that runs
 * beside them in the same address space, also by its end. */
#include "check.h"
#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { WAITERS = 3, CROWD = 100 };
static atomic_uint private_word, gate, child_id;
static char child_stack[1 << 16] __attribute__((aligned(16)));

static void *wait_once(void *word)
{
	OK(syscall(SYS_futex, word, FUTEX_WAIT, 0, NULL));
	return word;
}

static void requeue_and_wake(atomic_uint *from, atomic_uint *to)
{
	pthread_t t[WAITERS];

	for (int i = 0; i < WAITERS; i++)
		t[i] = start(wait_once, (long)from);
	for (long moved = 0; moved < WAITERS; sleep_ms(1))
		moved += OK(syscall(SYS_futex, from, FUTEX_CMP_REQUEUE, 0, WAITERS, to, 0));
	EQ(syscall(SYS_futex, from, FUTEX_WAKE, WAITERS), 0);
	*to = 1;
	OK(syscall(SYS_futex, to, FUTEX_WAKE, WAITERS));
	for (int i = 0; i < WAITERS; i++)
		join(t[i]);
	*to = 0;
}

static void *wait_at_gate(void *unused)
{
	while (!gate)
		syscall(SYS_futex, &gate, FUTEX_WAIT_PRIVATE, 0, NULL);
	return unused;
}

static int open_gate(void *unused __attribute__((unused)))
{
	gate = 1;
	syscall(SYS_futex, &gate, FUTEX_WAKE_PRIVATE, CROWD);
	return (int)syscall(SYS_nanosleep, &(struct timespec){ 0, 20000000 }, NULL);
}

static void wake_from_child(void)
{
	const int flags = CLONE_VM | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD;
	pthread_t t[CROWD];

	for (int i = 0; i < CROWD; i++)
		t[i] = start(wait_at_gate, 0);
	sleep_ms(20);
	pid_t child = OK(clone(open_gate, child_stack + sizeof child_stack, flags, NULL, &child_id,
			       NULL, &child_id));

	while (child_id)
		syscall(SYS_futex, &child_id, FUTEX_WAIT, child, NULL);
	for (int i = 0; i < CROWD; i++)
		join(t[i]);
	EQ(reap(child), 0);
}

int main(void)
{
	atomic_uint *shared_word =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	wake_from_child();
	requeue_and_wake(&private_word, shared_word);
	requeue_and_wake(shared_word, &private_word);
}
