/* A thread can turn the process into a daemon, which closes every descriptor and starts threads of
 * its own. A thread cloned with its own working directory and descriptors disturbs no other. */
#include "check.h"
#include <sched.h>
#include <stdatomic.h>

static int report[2];
static atomic_int moved;

static void *reporter(void *fd)
{
	sleep_ms(5);
	put((int)(long)fd, getsid(0) == getpid() ? 'd' : '?');
	return NULL;
}

static void *detacher(void *arg)
{
	OK(daemon(0, 1));
	OK(dup2(report[1], 0));
	OK(close_range(3, ~0U, 0));
	join(start(reporter, 0));
	_exit((int)(long)arg);
}

/* It has no TLS of its own, so it makes only calls that succeed. */
static int wander(void *directory)
{
	moved = chdir(directory) == 0 && close(report[0]) == 0;
	return 0;
}

int main(void)
{
	static char stack[65536];
	char directory[8];

	OK(pipe(report));
	pid_t child = OK(fork());

	if (child == 0)
		_exit((int)join(start(detacher, 0)));
	EQ(reap(child), 0);
	EQ(get(report[0]), 'd');
	OK(chdir("/"));
	OK(clone(wander, stack + sizeof stack, CLONE_VM | CLONE_SIGHAND | CLONE_THREAD, "/dev"));
	while (!moved)
		sleep_ms(1);
	EQ(getcwd(directory, sizeof directory), directory);
	EQ(strcmp(directory, "/"), 0);
	OK(close(report[0]));
}
