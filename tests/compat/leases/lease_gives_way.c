/* A process that another has left no room for tasks can still change the priority of a thread that
 * it has, while others compute. */
#include "skip.h"
#include <sys/resource.h>

enum { HOGS = 2, NICE = 5, COMPUTING_MS = 60 };

static _Atomic int computed, stopping;
static int go[2], busy[2];

static void *compute(void *unused)
{
	while (clock_ms(CLOCK_THREAD_CPUTIME_ID) < COMPUTING_MS)
		for (volatile int i = 0; i < 1000000; i++)
			continue;
	computed++;
	while (!stopping)
		continue;
	return unused;
}

static void *lower_priority(void *unused)
{
	get(go[0]);
	OK(setpriority(PRIO_PROCESS, 0, NICE));
	EQ(getpriority(PRIO_PROCESS, 0), NICE);
	return unused;
}

static pid_t start_limiter(void)
{
	pid_t child = OK(fork());

	if (child)
		return child;
	get(busy[0]);
	OK(prlimit(getppid(), RLIMIT_NPROC, &(struct rlimit){ 0, 0 }, NULL));
	_exit(0);
}

int main(void)
{
	pthread_t hogs[HOGS];

	become_ordinary_user();
	OK(pipe(go));
	OK(pipe(busy));
	pid_t limiter = start_limiter();
	pthread_t other = start(lower_priority, 0);

	for (int i = 0; i < HOGS; i++)
		hogs[i] = start(compute, 0);
	while (computed < HOGS)
		sleep_ms(10);
	put(busy[1], 'b');
	EQ(reap(limiter), 0);
	put(go[1], 'g');
	join(other);
	stopping = 1;
	for (int i = 0; i < HOGS; i++)
		join(hogs[i]);
}
