/* A child of CLONE_VFORK without CLONE_VM holds up only its parent thread. The others can fork, map
 * memory and take signals, and the child may wait for that. */
#include "check.h"
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static int started[2], finished[2];
static volatile sig_atomic_t handled;

static void note(int signal)
{
	handled = signal;
}

static void *go_on(void *unused)
{
	get(started[0]);
	on_signal(SIGUSR1, note, 0);
	OK(raise(SIGUSR1));
	EQ(handled, SIGUSR1);
	OK(munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1));
	pid_t child = OK(fork());

	if (!child)
		_exit(0);
	EQ(reap(child), 0);
	put(finished[1], 'f');
	return unused;
}

int main(void)
{
	OK(pipe(started));
	OK(pipe(finished));
	pthread_t other = start(go_on, 0);
	pid_t child = OK(syscall(SYS_clone, CLONE_VFORK | SIGCHLD, 0, 0, 0, 0));

	if (!child) {
		alarm(20);
		put(started[1], 's');
		_exit(get(finished[0]));
	}
	EQ(handled, SIGUSR1);
	EQ(reap(child), 'f');
	join(other);
}
