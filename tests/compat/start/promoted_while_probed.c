/* A function with a return probe changes its thread's priority, has that changed by another thread,
 * or forks. Each return comes back to its caller with its value, and is counted. */
#include "probes.h"
#include <sys/resource.h>

enum { DEPTH = 3, NICE = 5 };
enum work { SET_OWN, BE_SET_WAITING, BE_SET_RUNNING, FORK, END, WORKS };

static enum work work;
static _Atomic pid_t inside;
static _Atomic bool is_set;
static int gate[2];
static pid_t forked = -1;

static void act(void)
{
	if (work == SET_OWN || work == END)
		OK(setpriority(PRIO_PROCESS, 0, NICE));
	if (work == FORK)
		forked = OK(fork());
	if (work == END)
		syscall(SYS_exit, 0);
	inside = gettid();
	if (work == BE_SET_WAITING)
		get(gate[0]);
	while (work == BE_SET_RUNNING && !is_set)
		continue;
}

__attribute__((noipa)) static double probed(int depth, double sum)
{
	static double (*volatile again)(int, double) = probed;

	if (depth == 1)
		act();
	return depth == 1 ? sum : 2 * again(depth - 1, sum + 1);
}

static void *call(void *unused)
{
	EQ(probed(DEPTH, 5), 28);
	if (!forked)
		_exit(0);
	if (work == FORK)
		EQ(reap(forked), 0);
	else
		EQ(getpriority(PRIO_PROCESS, 0), NICE);
	return unused;
}

static void *set_other(void *unused)
{
	while (!inside && (work == BE_SET_WAITING || work == BE_SET_RUNNING))
		sleep_ms(1);
	if (work == BE_SET_WAITING || work == BE_SET_RUNNING)
		OK(setpriority(PRIO_PROCESS, inside, NICE));
	is_set = true;
	put(gate[1], 'g');
	return unused;
}

static void run_child(long on_main)
{
	OK(pipe(gate));
	pthread_t setter = start(set_other, 0);

	if (on_main)
		call(NULL);
	else
		join(start(call, 0));
	join(setter);
	exit(0);
}

int main(void)
{
	int *events = count_on_every_cpu(probe_at(probed, true));

	for (work = 0; work < WORKS; work++) {
		long returns = work == END ? 0 : work == FORK ? 2 * DEPTH : DEPTH;

		for (long on_main = 0; on_main < (work == END ? 1 : 2); on_main++) {
			long before = hits_so_far(events);

			EQ(fails_apart("probed", run_child, on_main), 0);
			EQ(hits_so_far(events) - before, returns);
		}
	}
	free(events);
}
