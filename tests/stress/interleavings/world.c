#include "world.h"

#include <stdlib.h>

#include "arch/vectors.h"
#include "sched/cputime.h"
#include "sched/kernel/monitor.h"
#include "sched/kernel/promote.h"
#include "sched/pick.h"
#include "sched/topology.h"
#include "sched/wait.h"

enum { MOST = 3 };

extern char activation_start[] __asm__("__start_weft_activation");
extern char activation_end[] __asm__("__stop_weft_activation");

static struct world {
	struct carrier carriers[MOST];
	struct kthread outsiders[MOST];
	struct thread threads[MOST];
	struct node node;
	unsigned outsider_count, thread_count;
	_Atomic uint32_t kicked;
} world;

static int read_clock(clockid_t clock __attribute__((unused)), struct timespec *time)
{
	*time = time_to_timespec(explore_now());
	return 0;
}

/* Like the poller's doorbell: a kick stays until a sleeping poll takes it. */
static bool poll_for_kick(int64_t deadline)
{
	struct timespec until = time_to_timespec(deadline);

	if (deadline) {
		explore_sleep(&world.kicked, false, deadline == NEVER ? NULL : &until);
		STORE(&world.kicked, false, relaxed);
	}
	return false;
}

static void kick(void)
{
	STORE(&world.kicked, true, relaxed);
	explore_wake(&world.kicked);
}

static bool claim_signal(struct thread *self __attribute__((unused)))
{
	return true;
}

static void run_carrier(void *cpu __attribute__((unused)))
{
	sched_proceed(NULL, STEP_EXITED);
}

void world_reset(unsigned carrier_total)
{
	memset(activation_start, 0, activation_end - activation_start);
	memset(&world, 0, sizeof(world));
	clock_function = read_clock;
	sched_hooks = (struct sched_hooks){ .poll = poll_for_kick,
					    .kick = kick,
					    .interrupted = claim_signal };
	topology.carrier_count = world.node.carrier_count = carrier_total;
	topology.node_count = 1;
	topology.nodes[0] = &world.node;
	carriers.count = carrier_total;
	carriers.in_service = carrier_total;
	for (unsigned i = 0; i < carrier_total; i++) {
		struct carrier *c = carriers.all[i] = &world.carriers[i];

		c->kthread.cpu.self = &c->kthread.cpu;
		c->node = &world.node;
		c->index = i;
		c->switched_at = explore_now();
		explore_add(run_carrier, c);
	}
}

struct thread *world_add_thread(long (*body)(struct thread *), enum thread_state state)
{
	struct thread *t = &world.threads[world.thread_count++];

	t->context.tls = tls_read();
	t->context.mxcsr = MXCSR_INITIAL;
	t->home = &world.node;
	t->resume = body;
	t->state = state;
	if (state == THREAD_AWAKE)
		runq_push(&world.carriers[0].queue, t);
	return t;
}

void world_add_outsider(void (*main)(void *))
{
	struct kthread *k = &world.outsiders[world.outsider_count++];

	k->cpu.self = &k->cpu;
	k->role = KTHREAD_POOL;
	explore_add(main, k);
}

/* In place of sched/carrier.c and base/lock.c. */
struct sched_hooks sched_hooks;
struct carriers carriers;

void backoff(unsigned *attempts __attribute__((unused)))
{
	explore_spin();
}

void lock_contended(struct lock *l)
{
	do
		explore_spin();
	while (!lock_try(l));
}

/* There is no monitor, so nothing rescues a scheduler that goes wrong. */
void monitor_notify(void)
{
}

void carrier_retire_if_surplus(struct carrier *self __attribute__((unused)))
{
}
