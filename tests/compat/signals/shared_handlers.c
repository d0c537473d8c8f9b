/* A child made with CLONE_SIGHAND runs its parent's handlers, and those it sets are the parent's.
 */
#include "check.h"
#include <sched.h>
#include <stdatomic.h>

enum { STACK_BYTES = 256 * 1024 };
static _Alignas(16) char stack[STACK_BYTES];
static atomic_int seen;

static void note(int sig)
{
	seen = sig;
}

static void *raise_own(void *sig)
{
	OK(raise((int)(long)sig));
	return NULL;
}

static int take_and_set(void *unused __attribute__((unused)))
{
	OK(kill(getpid(), SIGUSR1));
	EQ(seen, SIGUSR1);
	on_signal(SIGUSR2, note, 0);
	return 0;
}

static int end_by_default(void *unused __attribute__((unused)))
{
	return kill(getpid(), SIGPIPE);
}

static int run_child(int (*body)(void *))
{
	return reap(OK(clone(body, stack + STACK_BYTES, CLONE_VM | CLONE_SIGHAND | SIGCHLD, NULL)));
}

int main(void)
{
	on_signal(SIGUSR1, note, 0);
	on_signal(SIGPIPE, SIG_DFL, 0);
	join(start(raise_own, 0));
	EQ(run_child(take_and_set), 0);
	join(start(raise_own, SIGUSR2));
	EQ(seen, SIGUSR2);
	EQ(run_child(end_by_default), -SIGPIPE);
	on_signal(SIGPIPE, note, 0);
	join(start(raise_own, SIGPIPE));
	EQ(seen, SIGPIPE);
}
