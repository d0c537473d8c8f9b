/* A child that shares memory, and perhaps actions, is not disturbed by the parent's first thread.
 */
#include "skip.h"
#include <sched.h>
#include <stdatomic.h>

enum { STACK_BYTES = 64 * 1024, CALLS = 100 };
static _Alignas(16) char stack[STACK_BYTES];
static atomic_int may_go;

static void *make_calls(void *unused)
{
	struct sigaction action;

	for (int i = 0; i < CALLS; i++) {
		OK(sigaction(SIGSEGV, NULL, &action));
		EQ(action.sa_handler, SIG_DFL);
	}
	return unused;
}

static int run_child(void *unused)
{
	while (!may_go)
		sched_yield();
	return make_calls(unused) != NULL;
}

static pid_t start_child(long flags)
{
	return OK(clone(run_child, stack + STACK_BYTES, CLONE_VM | SIGCHLD | (int)flags, NULL));
}

static void outlast_first_thread(long flags)
{
	pid_t child = start_child(flags);

	join(start(make_calls, 0));
	may_go = 1;
	EQ(reap(child), 0);
}

int main(void)
{
	int failed = fails_apart("memory", outlast_first_thread, 0) |
		     fails_apart("actions", outlast_first_thread, CLONE_SIGHAND);

	/* One that has ended leaves no trace. */
	need(!unshare(CLONE_VM), "unshare");
	may_go = 1;
	EQ(reap(start_child(CLONE_SIGHAND)), 0);
	join(start(make_calls, 0));
	return failed;
}
