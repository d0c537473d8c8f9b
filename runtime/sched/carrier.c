#include "sched/carrier.h"

#include "arch/vectors.h"
#include "base/text.h"
#include "sched/cputime.h"
#include "sched/hooks.h"
#include "sched/idle.h"
#include "sched/kernel/monitor.h"
#include "sched/switch.h"
#include "sched/topology.h"
#include "sched/wait.h"

enum { GATE_SHUT, GATE_OPEN, GATE_TURNED_AWAY };

#define PAUSE_PER_SPARE (2 * MILLISECOND)
#define LONGEST_PAUSE (20 * MILLISECOND)
#define SPARE_LINGERS (2 * SECOND)

struct sched_hooks sched_hooks;
PER_ACTIVATION struct carriers carriers;
static PER_ACTIVATION _Atomic uint32_t gate, arrivals;
/* Orders a retired spare's recall against its exit. */
static PER_ACTIVATION struct lock spare_lock;

void carrier_run(struct carrier *self)
{
	WEFT_CHECK(!arch_dispatch_syscalls(true), "syscall dispatch was refused");
	vectors_reset();
	cputime_start(self);
	arch_run_program(sched_proceed(NULL, STEP_EXITED));
}

static void name_self(const struct carrier *self)
{
	char name[THREAD_NAME_BYTES];

	text_format(name, sizeof(name), self->spare ? "weft-spare-%u" : "weft-%u", self->index);
	kthread_set_name(name);
}

static void start_at_gate(struct kthread *k)
{
	struct carrier *self = (struct carrier *)k;

	name_self(self);
	sched_hooks.prepare_carrier(self);
	FETCH(add, &arrivals, 1, release);
	sys_futex_wake(&arrivals);
	while (LOAD(&gate, acquire) == GATE_SHUT)
		sys_futex_wait(&gate, GATE_SHUT, NULL);
	if (LOAD(&gate, relaxed) == GATE_OPEN)
		carrier_run(self);
}

static void start_spare(struct kthread *k)
{
	struct carrier *self = (struct carrier *)k;

	name_self(self);
	topology_pin(self->node, self->index);
	carrier_run(self);
}

static long start_carrier(struct node *node, bool spare)
{
	unsigned listed = carrier_count();
	struct carrier *c = (struct carrier *)kthread_new(KTHREAD_CARRIER, sizeof(*c));

	if (!c)
		return -ENOMEM;
	if (!c->node) { /* else it is a spare that exited, and has its place */
		c->index = listed;
		c->spare = spare;
		carriers.all[listed++] = c;
	}
	c->node = node;
	STORE(&carriers.count, listed, release);
	STORE(&c->retired, false, relaxed);
	carrier_count_service(c, 1);
	long result = kthread_start(&c->kthread, spare ? start_spare : start_at_gate);

	if (result) {
		STORE(&c->retired, true, relaxed);
		carrier_count_service(c, -1);
	}
	return result;
}

long carriers_start(void)
{
	uint32_t arrived;
	long result = 0;

	/* Made from where it will run, a carrier has its record and stacks there, and inherits the
	 * pinning. */
	for (unsigned i = 0; i < topology.carrier_count && !result; i++) {
		topology_pin(topology_node_for_carrier(i), i);
		result = start_carrier(topology_node_for_carrier(i), false);
	}
	topology_unpin(0);
	if (result)
		return result;
	while ((arrived = LOAD(&arrivals, acquire)) < topology.carrier_count)
		sys_futex_wait(&arrivals, arrived, NULL);
	return 0;
}

void carriers_open_gate(bool run)
{
	STORE(&gate, run ? GATE_OPEN : GATE_TURNED_AWAY, release);
	sys_futex_wake(&gate);
	monitor_notify(); /* it may have gone to sleep before there was a carrier to watch */
}

static PER_ACTIVATION int64_t spare_added_at; /* the monitor's alone */

static bool recall(struct carrier *c, struct node *node)
{
	lock(&spare_lock);
	/* A spare on its way out has no `main`. */
	bool recalled =
		LOAD(&c->retired, relaxed) && c->kthread.main && LOAD(&c->kthread.tid, relaxed);

	if (recalled) {
		c->node = node;
		carrier_count_service(c, 1);
		STORE(&c->retired, false, release);
	}
	unlock(&spare_lock);
	if (recalled)
		kthread_ring(&c->kthread);
	return recalled;
}

/* A quick call looks stuck too while it waits for a CPU, or behind a lock's preempted holder, and
 * then so does each spare's. So the more spares are in use, the longer a new one is put off. */
static int64_t pause_before_new_spare(unsigned in_use)
{
	return MIN(in_use * PAUSE_PER_SPARE / topology.carrier_count, LONGEST_PAUSE);
}

bool carrier_add_spare(struct node *node)
{
	int64_t now = clock_now();
	unsigned in_use = 0;

	for (unsigned i = topology.carrier_count; i < carrier_count(); i++) {
		if (recall(carriers.all[i], node)) {
			spare_added_at = now;
			return true;
		}
		in_use += !LOAD(&carriers.all[i]->retired, relaxed);
	}
	if (now < spare_added_at + pause_before_new_spare(in_use))
		return true;
	if (carrier_count() == MAX_SHARED_CARRIERS || start_carrier(node, true))
		return false;
	spare_added_at = now;
	return true;
}

void carrier_shed_work(struct carrier *c)
{
	struct thread *t = EXCHANGE(&c->run_next, NULL, acquire);

	for (t = t ? t : runq_pop(&c->queue); t; t = runq_pop(&c->queue))
		shared_queue_push(&c->node->ready, t);
	idle_notify(c->node);
}

static void await_recall(struct carrier *self)
{
	int64_t deadline = clock_now() + SPARE_LINGERS;

	while (LOAD(&self->retired, acquire) && clock_now() < deadline)
		kthread_sleep(&self->kthread, deadline);
	lock(&spare_lock);
	bool leaves = LOAD(&self->retired, relaxed);

	if (leaves)
		self->kthread.main = NULL;
	unlock(&spare_lock);
	if (leaves)
		kthread_exit();
	topology_pin(self->node, self->index);
	cputime_start(self);
}

void carrier_retire_if_surplus(struct carrier *self)
{
	struct node *node = self->node;
	unsigned serving = LOAD(&node->in_service, relaxed);

	if (!self->spare || serving <= node->carrier_count ||
	    !CAS(&node->in_service, &serving, serving - 1))
		return;
	FETCH(sub, &carriers.in_service, 1, seq_cst);
	idle_stop_searching(self);
	sched_hooks.flush(self);
	wheel_flush(&self->timers, timer_return_to_thread);
	carrier_shed_work(self);
	threads_drain_caches();
	STORE(&self->retired, true, release);
	await_recall(self);
}
