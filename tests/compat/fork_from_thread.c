/* After fork only the calling thread exists in the child, with its TLS and signal mask. The
 * child can start threads and block, and the parent's blocked reads stay the parent's. */
#include "check.h"
#include <stdatomic.h>

static __thread int mine;
static atomic_long ticks, quit;
static int idle[2];

static void *ticker(void *arg)
{
	for (; !quit; usleep(200)) {
		void *volatile block = malloc(4000);
		free(block);
		ticks++;
	}
	return arg;
}

static void *reader(void *fd)
{
	return (void *)(long)get((long)fd);
}

static void in_child(void)
{
	int ends[2];
	long before = ticks;
	EQ(gettid(), getpid());
	EQ(mine, 42);
	EQ(is_blocked(SIGUSR1), 1);
	OK(pipe(ends));
	pthread_t t = start(reader, ends[0]);
	sleep_ms(5);
	put(ends[1], 'c');
	EQ(join(t), 'c');
	EQ(ticks, before);
	pthread_exit(NULL); /* the last thread, so the child exits with 0 */
}

static void *forker(void *arg)
{
	mine = 42;
	mask(SIG_BLOCK, SIGUSR1);
	for (int i = 0; i < 5; i++) {
		pid_t child = OK(fork());
		if (child == 0)
			in_child();
		EQ(reap(child), 0);
	}
	return arg;
}

static void *exiter(void *arg)
{
	pthread_exit(arg);
}

int main(void)
{
	join(start(exiter, 0)); /* loads the unwinder now rather than in a child */
	OK(pipe(idle));
	pthread_t ticking = start(ticker, 0), reading = start(reader, idle[0]);
	run_threads(3, forker);
	quit = 1;
	put(idle[1], 'p');
	EQ(join(reading), 'p');
	join(ticking);
}
