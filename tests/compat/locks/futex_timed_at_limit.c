/* Timed futex waits run to their end while a child shares the address space and the user may start
 * no more processes. */
#include "skip.h"
#include <linux/futex.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { WAITERS = 16, WAIT_MS = 300 };
static char child_stack[1 << 16] __attribute__((aligned(16)));
static int go[2], done[2];

static int linger(void *unused __attribute__((unused)))
{
	char c;

	syscall(SYS_close, done[1]);
	return (int)syscall(SYS_read, done[0], &c, 1);
}

static void *time_out(void *arg)
{
	const struct timespec span = { 0, WAIT_MS * 1000000 };
	int word = 0;

	get(go[0]);
	FAILS(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &span), ETIMEDOUT);
	return arg;
}

int main(void)
{
	pthread_t t[WAITERS];

	become_ordinary_user();
	OK(pipe(go));
	OK(pipe(done));
	for (int i = 0; i < WAITERS; i++)
		t[i] = start(time_out, 0);
	pid_t child = OK(clone(linger, child_stack + sizeof child_stack, CLONE_VM | SIGCHLD, NULL));

	OK(setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0, 0 }));
	for (int i = 0; i < WAITERS; i++)
		put(go[1], 'g');
	for (int i = 0; i < WAITERS; i++)
		join(t[i]);
	OK(close(done[1]));
	EQ(reap(child), 0);
}
