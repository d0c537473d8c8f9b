/* A child made with CLONE_VM and without CLONE_VFORK leaves nothing behind once it is reaped. */
#include <sched.h>

#include "usage.h"

enum { CHILDREN = 600, AT_ONCE = 200, STACK_BYTES = 16 * KIB };

static _Alignas(16) char stacks[AT_ONCE][STACK_BYTES];

static int leave(void *unused)
{
	return unused != NULL;
}

static pid_t launch(int place)
{
	return OK(clone(leave, stacks[place] + STACK_BYTES, CLONE_VM | SIGCHLD, NULL));
}

static void *measure(void *unused)
{
	pid_t children[AT_ONCE];

	memset(stacks, 1, sizeof(stacks));
	for (int i = 0; i < 10; i++)
		EQ(reap(launch(0)), 0);
	long before = status_kib("VmRSS:");

	for (int i = 0; i < CHILDREN; i++)
		EQ(reap(launch(0)), 0);
	for (int i = 0; i < AT_ONCE; i++)
		children[i] = launch(i);
	for (int i = AT_ONCE; i--;) {
		OK(kill(children[i], SIGKILL)); /* perhaps before it has run */
		reap(children[i]);
	}
	CHECK(status_kib("VmRSS:") - before, <, 1024);
	return unused;
}

int main(void)
{
	join(start(measure, 0));
}
