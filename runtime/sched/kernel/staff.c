#include "sched/kernel/staff.h"

#include "base/memory.h"
#include "base/text.h"
#include "sched/base/hooks.h"
#include "sched/idle.h"
#include "sched/kernel/class.h"
#include "sched/kernel/keeper.h"
#include "sched/kernel/supply.h"

#define AFFINITY_SPAN (100 * MILLISECOND)
#define QUOTA_SPAN SECOND /* that takes several files */

static PER_ACTIVATION struct {
	_Atomic unsigned carrier_total;
	_Atomic uint32_t arrivals;
	int64_t affinity_at, quota_at; /* when to look next; the monitor's own */
} staff;

static struct carrier *make_carrier(struct node *node, unsigned rank)
{
	struct carrier *c = pages_map(sizeof(*c));
	struct carrier *_Atomic *end = &node->first_carrier;

	if (!c)
		return NULL;
	c->node = node;
	c->index = FETCH(add, &staff.carrier_total, 1, relaxed);
	c->rank = rank;
	while (LOAD(end, relaxed))
		end = &LOAD(end, relaxed)->next;
	STORE(end, c, release);
	return c;
}

static void prepare(struct kthread *self)
{
	self->supply.own_carrier = self->supply.data;
	supply_settle_at(self->supply.own_carrier);
	sched_hooks.prepare_holder(self);
	FETCH(add, &staff.arrivals, 1, release);
	sys_futex_wake(&staff.arrivals);
}

static bool start_first_holder(struct node *node, unsigned rank)
{
	/* Made from where it will run, it has its records and stacks there. */
	node_pin(node, rank, 0);
	struct carrier *c = make_carrier(node, rank);

	if (!c || !(c->first_holder = supply_take(0, KTHREAD_CARRIER)))
		return false;
	carrier_set_holder(c, c->first_holder);
	FETCH(add, &node->idle.awake_count, 1, seq_cst);
	supply_assign(c->first_holder, prepare, c);
	return true;
}

long staff_start(void)
{
	uint32_t started = 0, arrived;
	bool has_failed = false;

	FOR_EACH_NODE(node)
		for (unsigned rank = 0; !has_failed && rank < node->carrier_count; rank++)
			started += !(has_failed = !start_first_holder(node, rank));
	topology_unpin(0);
	while ((arrived = LOAD(&staff.arrivals, acquire)) < started)
		await_peer(&staff.arrivals, arrived, NULL);
	staff.affinity_at = clock_now() + AFFINITY_SPAN;
	staff.quota_at = clock_now() + QUOTA_SPAN;
	return has_failed ? -EAGAIN : 0;
}

void staff_open(bool run)
{
	FOR_EACH_NODE(node) {
		FOR_EACH_CARRIER(c, node) {
			/* Threads run once the first has its holder, and may add carriers. */
			if (!c->first_holder)
				continue;
			if (run)
				supply_pass_carrier(c, c->first_holder);
			else
				supply_end(c->first_holder);
		}
	}
}

static void set_duty(struct carrier *c, enum carrier_duty duty)
{
	if (EXCHANGE(&c->duty, duty, seq_cst) != duty)
		carrier_ring(c);
}

/* It gets no ring: making one takes a number from the program's descriptors for a moment. */
static bool put_on_duty(struct carrier *c)
{
	bool is_held = LOAD(&c->holder, relaxed);
	struct kthread *k = is_held ? NULL : supply_take(c->node->class, KTHREAD_CARRIER);

	if (is_held || k)
		set_duty(c, CARRIER_ON_DUTY);
	if (k) {
		FETCH(add, &c->node->idle.awake_count, 1, seq_cst);
		supply_pass_carrier(c, k);
	}
	return is_held || k;
}

unsigned staff_node(struct node *node, unsigned wanted)
{
	struct carrier *c = LOAD(&node->first_carrier, relaxed);
	unsigned count = 0;

	STORE(&node->carrier_count, wanted, relaxed);
	for (; count < wanted && (c || (c = make_carrier(node, count))) && put_on_duty(c); count++)
		c = LOAD(&c->next, relaxed);
	for (; c; c = LOAD(&c->next, relaxed))
		set_duty(c, CARRIER_BENCHED);
	STORE(&node->carrier_count, MAX(count, 1), relaxed);
	monitor_notify();
	return count;
}

void staff_dismiss(struct node *node)
{
	FOR_EACH_CARRIER(c, node)
		set_duty(c, CARRIER_DISMISSED);
}

static long read_quota(void *unused __attribute__((unused)))
{
	return machine_quota("", topology.quota);
}

static void follow(const struct cpu_mask *allowed, unsigned quota)
{
	unsigned before = carriers_on_duty();

	topology_follow(allowed, quota);
	for (unsigned i = 0; i < first_class_nodes(); i++) {
		staff_node(nodes[i], node_share(nodes[i]));
		FOR_EACH_CARRIER(c, nodes[i]) {
			struct kthread *holder = LOAD(&c->holder, relaxed);

			if (holder)
				node_pin(nodes[i], c->rank, LOAD(&holder->tid, relaxed));
			if (c->first_holder && c->first_holder != holder)
				node_pin(nodes[i], c->rank, LOAD(&c->first_holder->tid, relaxed));
		}
	}
	classes_restaff();
	if (options.verbose && carriers_on_duty() != before)
		say("the CPUs have changed: %u carriers", carriers_on_duty());
}

/* Only the second look counts, since a change to all tasks begins with the leader. */
static void follow_leader(void)
{
	static PER_ACTIVATION bool was_apart;
	bool is_apart = main_thread_is_set_apart();

	if (is_apart && was_apart)
		main_thread_take_settings();
	was_apart = is_apart;
}

/* The monitor is never pinned, so its affinity is what the process has been given. */
void staff_follow_machine(int64_t now)
{
	struct cpu_mask allowed = { { 0 } };
	long quota = -1;

	if (now < staff.affinity_at)
		return;
	staff.affinity_at = now + AFFINITY_SPAN;
	follow_leader();
	if (now >= staff.quota_at && !options.carriers) {
		staff.quota_at = now + QUOTA_SPAN;
		quota = keeper_run(read_quota, NULL); /* whose descriptors the program cannot see */
	}
	quota = quota < 0 ? topology.quota : quota;
	if (sys(SYS_sched_getaffinity, 0, sizeof(allowed), &allowed) > 0 &&
	    (quota != topology.quota || memcmp(&allowed, &topology.allowed, sizeof(allowed)) != 0))
		follow(&allowed, quota);
}
