/* Asks the kernel, from busy threads, which node each runs on and which holds its stack.
 *   whereabouts balanced    both nodes get work, and threads run next to their stacks
 *   whereabouts overloaded  work that belongs to one node spills over, and its stacks follow
 *   whereabouts incoming    a connection's thread begins on the node that received it
 *   whereabouts only NODE   everything is on that node
 *   whereabouts stacks NODE every stack is on that node, and threads run on both */
#include <linux/mempolicy.h>
#include <netinet/in.h>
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

static void *serve(void *node)
{
	EQ(stack_node(), (long)node);
	pthread_barrier_wait(&everyone);
	return NULL;
}

/* On loopback the sender's CPU receives. Each node has two. */
static void check_incoming(void)
{
	const long senders[] = { 1, 0, 0, 1 };
	enum { CONNECTIONS = sizeof senders / sizeof *senders };
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	socklen_t size = sizeof address;
	int listener = OK(socket(AF_INET, SOCK_STREAM, 0));
	pthread_attr_t unlike_any_cached;
	cpu_set_t all, one;
	pthread_t thread;

	OK(bind(listener, (void *)&address, size));
	OK(getsockname(listener, (void *)&address, &size));
	OK(listen(listener, CONNECTIONS));
	OK(sched_getaffinity(0, sizeof all, &all));
	for (int i = 0; i < CONNECTIONS; i++) {
		CPU_ZERO(&one);
		CPU_SET(2 * senders[i], &one);
		OK(sched_setaffinity(0, sizeof one, &one));
		OK(connect(OK(socket(AF_INET, SOCK_STREAM, 0)), (void *)&address, size));
	}
	OK(sched_setaffinity(0, sizeof all, &all));
	join(start(require_virtual, 0));
	EQ(pthread_attr_init(&unlike_any_cached), 0);
	EQ(pthread_attr_setstacksize(&unlike_any_cached, 128 << 10), 0);
	EQ(pthread_barrier_init(&everyone, NULL, CONNECTIONS + 1), 0);
	for (int i = 0; i < CONNECTIONS; i++) {
		OK(accept(listener, NULL, NULL));
		EQ(pthread_create(&thread, &unlike_any_cached, serve, (void *)senders[i]), 0);
	}
	pthread_barrier_wait(&everyone);
	dprintf(1, "each connection at home\n");
}

int main(int argc, char **argv)
{
	CHECK(argc, >, 1);
	if (strcmp(argv[1], "incoming") == 0) {
		check_incoming();
		return 0;
	}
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
