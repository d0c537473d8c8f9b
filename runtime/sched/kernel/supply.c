#include "sched/kernel/supply.h"

#include "arch/vectors.h"
#include "base/memory.h"
#include "base/text.h"
#include "numa/topology.h"
#include "sched/cputime.h"
#include "sched/idle.h"
#include "sched/kernel/monitor.h"
#include "sched/kernel/roster.h"
#include "sched/wait.h"

#define LINGERS (2 * SECOND)

enum { MOST_DRAINED = 1 << 14 }; /* others may refill the supply meanwhile */

static PER_ACTIVATION struct {
	LOCK(supply) lock;
	struct list idle;
	_Atomic uint32_t arrivals;
} supply CACHE_ALIGNED;

static void unlist_locked(struct kthread *k)
{
	ASSERT_LOCKED(&supply.lock);
	list_remove(&supply.idle, &k->supply.link);
	k->supply.listed = false;
}

static bool leave_if_listed(struct kthread *self)
{
	lock(&supply.lock);
	bool leaves = self->supply.listed;

	if (leaves)
		unlist_locked(self);
	unlock(&supply.lock);
	return leaves;
}

static void await_job(struct kthread *self)
{
	while (!LOAD(&self->supply.job, relaxed)) {
		int64_t deadline = self->supply.own_carrier ? NEVER : clock_now() + LINGERS;

		kthread_sleep(self, deadline);
		if (clock_now() >= deadline && leave_if_listed(self))
			kthread_exit();
	}
}

static __attribute__((noreturn)) void serve(struct kthread *self)
{
	for (;;) {
		await_job(self);
		/* Acquire pairs with the release in supply_assign(). */
		EXCHANGE(&self->supply.job, NULL, acquire)(self);
	}
}

static void join_pool(struct kthread *self)
{
	kthread_set_name("weft-pool");
	serve(self);
}

static struct kthread *start(enum kthread_role role)
{
	struct kthread *k = kthread_new(role);

	/* What a promoted thread starts would inherit its kernel state. */
	if (!k || (thread_self() && runs_promoted() ? monitor_start_kthread(k, join_pool) :
						      kthread_start(k, join_pool)))
		return NULL;
	if (role == KTHREAD_POOL)
		count(COUNT_POOL_THREADS);
	return k;
}

struct kthread *supply_take(enum kthread_role role)
{
	struct kthread *k = NULL;

	if (role != KTHREAD_POOL && !arch_may_dispatch_syscalls())
		return NULL;
	lock(&supply.lock);
	if (supply.idle.first) { /* the newest, so that the rest can time out */
		k = CONTAINER_OF(supply.idle.first->previous, struct kthread, supply.link);
		unlist_locked(k);
		k->role = role;
	}
	unlock(&supply.lock);
	return k ? k : start(role);
}

void supply_assign(struct kthread *k, void (*job)(struct kthread *), void *data)
{
	k->supply.data = data;
	STORE(&k->supply.job, job, release);
	kthread_ring(k);
}

void supply_give(struct kthread *k)
{
	if (k->supply.own_carrier) {
		STORE(&k->supply.own_carrier->successor, k, release);
		return;
	}
	lock(&supply.lock);
	k->role = KTHREAD_POOL;
	k->supply.listed = true;
	list_append(&supply.idle, &k->supply.link);
	unlock(&supply.lock);
}

void supply_run_threads(struct kthread *self)
{
	struct thread *tied = self->supply.tied;

	self->supply.tied = NULL;
	WEFT_CHECK(!arch_dispatch_syscalls(true), "syscall dispatch was refused");
	vectors_reset();
	cputime_start(self);
	arch_run_program(tied ? sched_run(tied) : sched_proceed(NULL, STEP_EXITED));
}

static void settle_at(const struct carrier *c, bool is_spare)
{
	char name[THREAD_NAME_BYTES];

	text_format(name, sizeof(name), is_spare ? "weft-spare-%u" : "weft-%u", c->index);
	kthread_set_name(name);
	topology_pin(c->index);
}

static void hold(struct kthread *self)
{
	self->carrier = self->supply.data;
	self->node = self->carrier->node;
	if (!self->supply.own_carrier)
		settle_at(self->carrier, true);
	supply_run_threads(self);
}

void supply_pass_carrier(struct carrier *c, struct kthread *k)
{
	carrier_set_holder(c, k);
	supply_assign(k, hold, c);
}

static void wait_in_supply(void *record)
{
	struct kthread *self = record;

	tls_use_blank();
	if (!self->supply.own_carrier) {
		kthread_set_name("weft-pool");
		topology_unpin(0);
		threads_drain_caches();
	}
	supply_give(self);
	serve(self);
}

void supply_stand_down(struct kthread *self)
{
	self->carrier = NULL;
	arch_move_to_stack(self->cpu.stack, wait_in_supply, self);
}

void supply_pass_back(struct kthread *self)
{
	struct kthread *successor = EXCHANGE(&self->carrier->successor, NULL, acquire);

	if (successor) {
		supply_pass_carrier(self->carrier, successor);
		supply_stand_down(self);
	}
}

bool supply_tie(struct thread *self)
{
	struct kthread *k = kthread_self();
	struct kthread *relief =
		k->carrier ? EXCHANGE(&k->carrier->successor, NULL, acquire) : NULL;

	if (k->carrier && !relief && !(relief = supply_take(KTHREAD_CARRIER)))
		return false;
	k->supply.relief = relief;
	self->run.tied_to = k;
	return true;
}

static void await_tied(void *self)
{
	tls_use_blank();
	serve(self);
}

void supply_await_tied(struct kthread *self)
{
	if (self->carrier)
		supply_pass_carrier(self->carrier, self->supply.relief);
	else if (self->supply.relief)
		supply_give(self->supply.relief);
	self->carrier = NULL;
	arch_move_to_stack(self->cpu.stack, await_tied, self);
}

void supply_untie(struct thread *t)
{
	struct kthread *self = kthread_self(), *k = t->run.tied_to;

	t->run.tied_to = NULL;
	if (k == self) { /* it was woken before it could park */
		if (self->supply.relief)
			supply_give(self->supply.relief);
	} else if (runs_promoted()) { /* another thread has promoted it meanwhile */
		supply_assign(k, supply_stand_down, NULL);
	} else {
		k->supply.tied = t;
		supply_pass_carrier(self->carrier, k);
		supply_stand_down(self);
	}
}

static void prepare(struct kthread *self)
{
	self->supply.own_carrier = self->supply.data;
	settle_at(self->supply.own_carrier, false);
	sched_hooks.prepare_holder(self);
	FETCH(add, &supply.arrivals, 1, release);
	sys_futex_wake(&supply.arrivals);
}

static bool start_carrier(unsigned index)
{
	struct node *node = nodes[topology_node_of_carrier(index)];

	/* Made from where it will run, it has its records and stacks there. */
	topology_pin(index);
	struct carrier *c = pages_map(sizeof(*c));
	struct kthread *k = c ? supply_take(KTHREAD_CARRIER) : NULL;

	if (!k)
		return false;
	c->node = node;
	c->index = index;
	c->first_holder = k;
	carrier_set_holder(c, k);
	carriers[index] = c;
	supply_assign(k, prepare, c);
	return true;
}

long supply_start_carriers(void)
{
	uint32_t started = 0, arrived;

	while (started < topology.carrier_count && start_carrier(started))
		started++;
	topology_unpin(0);
	while ((arrived = LOAD(&supply.arrivals, acquire)) < started)
		sys_futex_wait(&supply.arrivals, arrived, NULL);
	return started < topology.carrier_count ? -EAGAIN : 0;
}

static void leave(struct kthread *self __attribute__((unused)))
{
	kthread_exit();
}

void supply_end(struct kthread *k)
{
	supply_assign(k, leave, NULL);
}

void supply_drain(void)
{
	for (unsigned left = MOST_DRAINED; left; left--) {
		lock(&supply.lock);
		struct kthread *k = LIST_ENTRY(supply.idle.first, struct kthread, supply.link);

		if (k)
			unlist_locked(k);
		unlock(&supply.lock);
		if (!k)
			break;
		pid_t tid = LOAD(&k->tid, relaxed);

		supply_end(k);
		for (unsigned attempts = 0; tid && LOAD(&k->tid, acquire) == tid;)
			backoff(&attempts);
	}
	kthread_drop_idle_stacks();
}

void supply_open_carriers(bool run)
{
	for (unsigned i = 0; i < topology.carrier_count && carriers[i]; i++)
		supply_assign(LOAD(&carriers[i]->holder, relaxed), run ? hold : leave, carriers[i]);
}
