/* Asks the kernel, from busy threads, which node each runs on and which holds its stack.
 *   whereabouts balanced    both nodes get work, and threads run next to their stacks
 *   whereabouts overloaded  work that belongs to one node spills over, and its stacks follow
 *   whereabouts only NODE   everything is on that node
 *   whereabouts stacks NODE every stack is on that node, and threads run on both */
#include <linux/mempolicy.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>

#include "../scale/probe.h"

enum { THREADS = 32, NODES = 2, SAMPLES = 80, SPINS = 40000 };

static atomic_long ran_on[NODES], stack_on[NODES], at_home;
static pthread_barrier_t everyone;
static bool overloading;

static int stack_node(void)
{
	int node = -1;

	OK(syscall(SYS_get_mempolicy, &node, NULL, 0, &node, MPOL_F_NODE | MPOL_F_ADDR));
	return (int)CHECK(node, <, NODES);
}

static void take_sample(void)
{
	unsigned node;

	OK(syscall(SYS_getcpu, NULL, &node, NULL));
	int home = stack_node();

	ran_on[node]++;
	stack_on[home]++;
	at_home += home == (int)node;
}

static void *work(void *unused)
{
	bool rests = overloading && stack_node() != 0;

	pthread_barrier_wait(&everyone);
	for (int i = 0; i < SAMPLES && !rests; i++) {
		for (volatile int spin = 0; spin < SPINS * (overloading ? 4 : 1); spin++)
			continue;
		take_sample();
		usleep(overloading ? 1 : 2000);
	}
	return unused;
}

int main(int argc, char **argv)
{
	CHECK(argc, >, 1);
	overloading = strcmp(argv[1], "overloaded") == 0;
	EQ(pthread_barrier_init(&everyone, NULL, THREADS), 0);
	run_threads(THREADS, work);
	join(start(require_virtual, 0));

	long total = CHECK(ran_on[0] + ran_on[1], >, 0), named = argc > 2 && argv[2][0] == '1';

	dprintf(1, "ran on %ld and %ld, stacks on %ld and %ld, %ld%% at home\n", (long)ran_on[0],
		(long)ran_on[1], (long)stack_on[0], (long)stack_on[1], at_home * 100 / total);
	if (strcmp(argv[1], "only") == 0) {
		EQ(ran_on[named], total);
	} else {
		CHECK(ran_on[0] * 100 / total, >=, 10);
		CHECK(ran_on[1] * 100 / total, >=, 10);
	}
	if (argc > 2)
		EQ(stack_on[named], total);
	else if (overloading)
		CHECK(stack_on[1], >, 0);
	else
		CHECK(at_home * 100 / total, >=, 80);
}
