/* SIGCHLD goes to the thread that made the child, if that accepts it, and not to the main thread.
 */
#include "check.h"

enum { ROUNDS = 20, PARENTS = 3 };
static _Thread_local volatile sig_atomic_t handled;
static pid_t children[PARENTS];
static int gates[PARENTS][2], done[2];

static void note(int sig)
{
	handled += sig == SIGCHLD;
}

static void *fork_and_wait(void *arg)
{
	get(done[0]); /* the main thread could take the signal while it restores its mask */
	for (int i = 0; i < ROUNDS; i++) {
		pid_t child = OK(fork());

		if (!child)
			get(gates[0][0]), _exit(0);
		put(gates[0][1], 'x'); /* not before: from 2.41, glibc blocks signals inside fork */
		EQ(reap(child), 0);
		EQ(handled, i + 1);
	}
	return arg;
}

static void *fork_and_sleep(void *arg)
{
	long index = (long)arg;

	if (!(children[index] = OK(fork())))
		get(gates[index][0]), _exit(0);
	put(done[1], 'f');
	for (long began = now_ms(); !handled && now_ms() - began < 5000;)
		sleep_ms(1);
	EQ(handled, 1);
	EQ(reap(children[index]), 0);
	return NULL;
}

int main(void)
{
	pthread_t parents[PARENTS];

	on_signal(SIGCHLD, note, SA_RESTART);
	OK(pipe(done));
	for (int i = 0; i < PARENTS; i++)
		OK(pipe(gates[i]));
	parents[0] = start(fork_and_wait, 0);
	put(done[1], 's');
	join(parents[0]);
	for (int i = 0; i < PARENTS; i++) {
		parents[i] = start(fork_and_sleep, i);
		get(done[0]);
	}
	for (int i = 0; i < PARENTS; i++) {
		put(gates[i][1], 'x');
		join(parents[i]);
	}
	EQ(handled, 0);
}
