#include "sched/kernel/supply.h"

#include "arch/vectors.h"
#include "base/text.h"
#include "numa/topology.h"
#include "sched/cputime.h"
#include "sched/idle.h"
#include "sched/kernel/roster.h"
#include "sched/wait.h"

#define LINGERS (2 * SECOND)

enum { MOST_DRAINED = 1 << 14 }; /* others may refill the supply meanwhile */

/* Idle kernel threads go back to where they were taken for: a node of the first class, or another
 * class. The reserve is a shelf on which they do not time out. */
enum { RESERVE = MOST_CLASSES + MAX_NODES };

static PER_ACTIVATION_BUSY struct shelf {
	LOCK(supply) lock;
	struct list idle;
	unsigned count;
} CACHE_ALIGNED shelves[RESERVE + 1];

static PER_ACTIVATION _Atomic unsigned reserve_size; /* as wanted */
static PER_ACTIVATION _Atomic bool is_closed[MOST_CLASSES];

static unsigned shelf_for(unsigned class)
{
	const struct node *node = kthread_self()->node;

	return class ? class : MOST_CLASSES + (node && !node->spans_machine ? node->number : 0);
}

static void list_locked(struct kthread *k)
{
	ASSERT_LOCKED(&shelves[k->supply.shelf].lock);
	list_append(&shelves[k->supply.shelf].idle, &k->supply.link);
	shelves[k->supply.shelf].count++;
	STORE(&k->supply.listed_on, k->supply.shelf, relaxed);
}

static void unlist_locked(struct kthread *k)
{
	ASSERT_LOCKED(&shelves[k->supply.shelf].lock);
	list_remove(&shelves[k->supply.shelf].idle, &k->supply.link);
	shelves[k->supply.shelf].count--;
	STORE(&k->supply.listed_on, 0, relaxed);
}

static bool leave_if_listed(struct kthread *self)
{
	unsigned shelf = LOAD(&self->supply.listed_on, relaxed);

	lock(&shelves[shelf].lock);
	bool leaves = shelf && shelf != RESERVE && LOAD(&self->supply.listed_on, relaxed) == shelf;

	if (leaves)
		unlist_locked(self);
	unlock(&shelves[shelf].lock);
	return leaves;
}

static bool add_to_reserve(struct kthread *k)
{
	lock(&shelves[RESERVE].lock);
	bool fits = !k->class && shelves[RESERVE].count < LOAD(&reserve_size, relaxed);

	if (fits) {
		k->role = KTHREAD_POOL;
		k->supply.shelf = RESERVE;
		list_locked(k);
	}
	unlock(&shelves[RESERVE].lock);
	return fits;
}

static void await_job(struct kthread *self)
{
	while (!LOAD(&self->supply.job, relaxed)) {
		bool stays = self->supply.own_carrier ||
			     LOAD(&self->supply.listed_on, relaxed) == RESERVE;
		int64_t deadline = stays ? NEVER : clock_now() + LINGERS;

		kthread_sleep(self, deadline);
		if (clock_now() >= deadline && !(self->has_forked && kthread_has_child()) &&
		    leave_if_listed(self) && !add_to_reserve(self))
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

static struct kthread *start(unsigned class, enum kthread_role role)
{
	struct kthread *k = kthread_new(role);
	/* Whoever has a kernel thread to itself may have changed its state. */
	bool is_alike = kthread_self()->class == class &&
			!(thread_self() && thread_has_kthread(thread_self()));

	if (!k)
		return NULL;
	k->class = class;
	k->supply.shelf = shelf_for(class);
	if (is_alike ? kthread_start(k, join_pool) : kthread_start_in_class(k, join_pool))
		return NULL;
	if (role == KTHREAD_POOL)
		count(COUNT_POOL_THREADS);
	return k;
}

/* The newest, so that the rest can time out. */
static struct kthread *take_from(unsigned shelf, unsigned for_shelf, enum kthread_role role)
{
	lock(&shelves[shelf].lock);
	struct link *first = shelves[shelf].idle.first;
	struct kthread *k =
		first ? CONTAINER_OF(first->previous, struct kthread, supply.link) : NULL;

	if (k) {
		unlist_locked(k);
		k->role = role;
		k->supply.shelf = for_shelf;
	}
	unlock(&shelves[shelf].lock);
	return k;
}

struct kthread *supply_take_idle(unsigned class, enum kthread_role role)
{
	unsigned own = shelf_for(class);
	struct kthread *k = take_from(own, own, role);

	for (unsigned i = 0; !k && !class && i < first_class_nodes(); i++)
		if (MOST_CLASSES + i != own)
			k = take_from(MOST_CLASSES + i, own, role);
	return k;
}

struct kthread *supply_take(unsigned class, enum kthread_role role)
{
	if (role != KTHREAD_POOL && !kthread_may_dispatch())
		return NULL;
	return supply_take_idle(class, role) ?: start(class, role);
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
		STORE(&k->supply.own_carrier->successor, k, seq_cst);
		carrier_ring(k->supply.own_carrier); /* its spare may be asleep */
		return;
	}
	/* A promotion may have changed its class. */
	if ((k->supply.shelf < MOST_CLASSES ? k->supply.shelf : 0) != k->class || !k->supply.shelf)
		k->supply.shelf = shelf_for(k->class);
	struct shelf *shelf = &shelves[k->supply.shelf];

	lock(&shelf->lock);
	bool stays = !k->is_spent && !supply_is_closed(k->class);

	k->role = KTHREAD_POOL;
	if (stays)
		list_locked(k);
	unlock(&shelf->lock);
	if (!stays)
		supply_end(k);
}

struct kthread *supply_take_reserved(void)
{
	return take_from(RESERVE, shelf_for(0), KTHREAD_PROMOTED);
}

bool supply_has_reserve(void)
{
	return LOAD(&reserve_size, relaxed);
}

void supply_set_reserve(unsigned size)
{
	struct kthread *k;

	STORE(&reserve_size, size, relaxed);
	while (LOAD((_Atomic unsigned *)&shelves[RESERVE].count, relaxed) < size &&
	       (k = supply_take(0, KTHREAD_CARRIER))) {
		if (!add_to_reserve(k)) { /* another has filled the gap, or changed the size */
			supply_give(k);
			break;
		}
	}
	while (!size && (k = take_from(RESERVE, shelf_for(0), KTHREAD_POOL)))
		supply_end(k);
}

void supply_set_closed(unsigned class, bool closed)
{
	STORE(&is_closed[class], closed, seq_cst);
	for (struct kthread *k; closed && (k = supply_take_idle(class, KTHREAD_POOL));)
		supply_end(k);
}

bool supply_is_closed(unsigned class)
{
	return LOAD(&is_closed[class], seq_cst);
}

void supply_run_threads(struct kthread *self)
{
	struct thread *tied = self->supply.tied;

	self->supply.tied = NULL;
	kthread_turn_on_dispatch(NULL);
	WEFT_CHECK(LOAD(&self->dispatches, relaxed), "syscall dispatch was refused");
	vectors_reset();
	cputime_start(self);
	arch_run_program(tied ? sched_run(tied) : sched_proceed(NULL, STEP_EXITED));
}

void supply_settle_at(const struct carrier *c)
{
	bool is_spare = c->first_holder && c->first_holder != kthread_self();
	char name[THREAD_NAME_BYTES];

	text_format(name, sizeof(name), is_spare ? "weft-spare-%u" : "weft-%u", c->index);
	kthread_set_name(name);
	node_pin(c->node, c->rank, 0);
}

void supply_unpin(void)
{
	if (!kthread_self()->class)
		topology_unpin(0);
}

static void hold(struct kthread *self)
{
	self->carrier = self->supply.data;
	self->node = self->carrier->node;
	if (!self->supply.own_carrier)
		supply_settle_at(self->carrier);
	supply_run_threads(self);
}

void supply_pass_carrier(struct carrier *c, struct kthread *k)
{
	struct kthread *old = LOAD(&c->holder, relaxed);
	int64_t offset = (old ? c->cpu_offset + cputime_of(old) : 0) - cputime_of(k);

	c->cpu_offset = INT64_MIN;
	atomic_thread_fence(memory_order_release);
	carrier_set_holder(c, k);
	atomic_thread_fence(memory_order_release);
	c->cpu_offset = offset;
	supply_assign(k, hold, c);
}

/* Waiters pile up for a moment whenever a lock's owner loses its CPU. */
static void leave_locks(struct kthread *self)
{
	enum { ENOUGH_IDLE = 12 };

	sys(SYS_set_robust_list, NULL, sizeof(struct robust_list_head));
	self->is_spent |= LOAD((_Atomic unsigned *)&shelves[self->supply.shelf].count, relaxed) >=
			  ENOUGH_IDLE;
}

static void wait_in_supply(void *record)
{
	struct kthread *self = record;

	tls_use_blank();
	if (self->tenant.has_robust_list)
		leave_locks(self);
	memset(&self->tenant, 0, sizeof(self->tenant));
	if (!self->supply.own_carrier) {
		kthread_set_name("weft-pool");
		supply_unpin();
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

	if (k->carrier && !relief && !(relief = supply_take(k->class, KTHREAD_CARRIER)))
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

static void await_visitor(void *unused __attribute__((unused)))
{
	arch_run_program(sched_proceed(NULL, STEP_EXITED));
}

void supply_untie(struct thread *t)
{
	struct kthread *self = kthread_self(), *k = t->run.tied_to;

	t->run.tied_to = NULL;
	if (k == self) { /* it was woken before it could park */
		if (self->supply.relief)
			supply_give(self->supply.relief);
	} else if (k->cpu.has_visitor) {
		k->supply.tied = t;
		supply_assign(k, supply_run_threads, NULL);
		arch_move_to_stack(self->cpu.stack, await_visitor, NULL);
	} else if (runs_promoted()) {
		self->promotion.left_behind = k;
	} else {
		k->supply.tied = t;
		supply_pass_carrier(self->carrier, k);
		supply_stand_down(self);
	}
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
	struct kthread *k;

	for (unsigned class = 0, left = MOST_DRAINED; class < MOST_CLASSES; class ++) {
		for (; left && (k = supply_take_idle(class, KTHREAD_POOL)); left--) {
			pid_t tid = LOAD(&k->tid, relaxed);

			supply_end(k);
			for (unsigned attempts = 0; tid && LOAD(&k->tid, acquire) == tid;)
				backoff(&attempts);
		}
	}
	kthread_drop_idle_stacks();
}
