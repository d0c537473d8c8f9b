#include "sched/kernel/promote.h"

#include "sched/ids.h"
#include "sched/kernel/keeper.h"
#include "sched/kernel/monitor.h"
#include "sched/topology.h"
#include "sched/wait.h"

struct private_carrier {
	struct carrier carrier;
	struct promotion promotion;
	bool has_heritage;
	bool was_placed; /* its affinity or memory policy has been set, perhaps back again */
	bool named;
	_Atomic bool ended;
};

static PER_ACTIVATION struct carrier *leader;

static struct private_carrier *new_private_carrier(void)
{
	struct private_carrier *p =
		(struct private_carrier *)kthread_new(KTHREAD_PRIVATE, sizeof(*p));

	if (p) {
		memset(&p->promotion, 0, sizeof(p->promotion));
		p->has_heritage = p->was_placed = p->named = false;
		STORE(&p->ended, false, relaxed);
	}
	return p;
}

struct carrier *promote_adopt_leader(void)
{
	struct private_carrier *p = new_private_carrier();

	if (!p)
		return NULL;
	leader = &p->carrier;
	STORE(&p->promotion.id, process_id, relaxed);
	STORE(&p->promotion.gets_signals, true, relaxed); /* other processes know its id */
	kthread_adopt(&leader->kthread);
	return leader;
}

struct carrier *promote_leader(void)
{
	return leader;
}

struct promotion *promotion_of_carrier(struct carrier *c)
{
	return &((struct private_carrier *)c)->promotion;
}

struct promotion *promotion_of(struct thread *t)
{
	struct carrier *c = LOAD(&t->private_carrier, acquire);

	return c ? promotion_of_carrier(c) : NULL;
}

pid_t promoted_id_for(pid_t id)
{
	if (id <= 0 || id_is_virtual(id))
		return id;
	for (struct kthread *k = kthread_first(); k; k = k->next) {
		if (k->role != KTHREAD_PRIVATE || LOAD(&k->tid, relaxed) != id)
			continue;
		pid_t own = LOAD(&promotion_of_carrier((struct carrier *)k)->id, relaxed);

		return own ? own : id;
	}
	return id;
}

static void start_private(struct kthread *k)
{
	carrier_run((struct carrier *)k);
}

static long bind_private_carrier(struct thread *self, pid_t id, enum counter reason)
{
	struct carrier *c = id == process_id ? leader : (struct carrier *)new_private_carrier();
	struct carrier *none = NULL;

	if (!c || (c != leader && monitor_start_kthread(self, &c->kthread, start_private)))
		return -EAGAIN;
	struct thread *t = thread_find_locked(id);
	bool bound = t && CAS(&t->private_carrier, &none, c);

	if (bound) {
		c->node = t->home;
		STORE(&promotion_of_carrier(c)->id, id, relaxed);
		count(reason);
	}
	if (t)
		unlock(&t->lock);
	if (!bound && c != leader)
		promoted_thread_ended(c);
	if (bound)
		thread_alert(t, ATTENTION_MOVE);
	return t ? 0 : -ESRCH;
}

long thread_promote_by_id(struct thread *self, pid_t id, enum counter reason)
{
	struct thread *t = thread_find(id);
	long result = t && LOAD(&t->private_carrier, relaxed) ?
			      0 :
			      bind_private_carrier(self, id, reason);

	t = result ? NULL : thread_find_locked(id);
	if (!t)
		return result ? result : -ESRCH;
	struct private_carrier *p = (struct private_carrier *)LOAD(&t->private_carrier, acquire);

	if (reason == COUNT_PROMOTED_PRIORITY)
		STORE(&p->promotion.has_priority, true, relaxed);
	/* These change state that clone hands on. */
	p->has_heritage |= reason == COUNT_PROMOTED_NAMESPACE ||
			   reason == COUNT_PROMOTED_SECURITY || reason == COUNT_PROMOTED_PRIORITY;
	p->was_placed |= reason == COUNT_PROMOTED_AFFINITY;
	result = LOAD(&p->carrier.kthread.tid, relaxed);
	unlock(&t->lock);
	if (t == self && &p->carrier != carrier_self())
		thread_suspend(self, STEP_MOVE);
	return result;
}

long thread_promote(struct thread *self, enum counter reason)
{
	long tid = thread_promote_by_id(self, LOAD(&self->id, relaxed), reason);

	return MIN(tid, 0);
}

struct placement {
	struct cpu_mask cpus, nodes;
	long policy;
};

static long read_placement(void *data)
{
	struct placement *into = data;

	sys(SYS_sched_getaffinity, 0, sizeof(into->cpus), &into->cpus);
	return sys(SYS_get_mempolicy, &into->policy, &into->nodes, 8 * sizeof(into->nodes));
}

/* Libraries probe what they may set and then put it back, as libnuma does when it is loaded. */
static bool is_placed_apart(void)
{
	struct placement own = { 0 }, usual = { 0 };

	read_placement(&own);
	keeper_run(read_placement, &usual);
	return memcmp(&own, &usual, sizeof(own)) != 0;
}

bool thread_has_heritage(struct thread *t)
{
	struct private_carrier *p = (struct private_carrier *)LOAD(&t->private_carrier, relaxed);

	return p && (p->has_heritage || (p->was_placed && is_placed_apart()));
}

long thread_promote_child(struct thread *child)
{
	struct private_carrier *p = new_private_carrier();

	if (!p)
		return -EAGAIN;
	p->has_heritage = true;
	STORE(&p->promotion.has_priority, true, relaxed);
	STORE(&p->promotion.id, LOAD(&child->id, relaxed), relaxed);
	p->carrier.node = child->home;
	if (kthread_start(&p->carrier.kthread, start_private))
		return -EAGAIN;
	STORE(&p->promotion.holds_rights, LOAD(&p->carrier.kthread.lineage, relaxed) != NULL,
	      release);
	STORE(&child->private_carrier, &p->carrier, release);
	count(COUNT_PROMOTED_INHERITED);
	return 0;
}

bool promoted_thread_has_ended(struct carrier *c)
{
	return LOAD(&((struct private_carrier *)c)->ended, acquire);
}

void promoted_thread_ended(struct carrier *c)
{
	STORE(&promotion_of_carrier(c)->holds_rights, false, relaxed);
	STORE(&((struct private_carrier *)c)->ended, true, release);
	kthread_ring(&c->kthread);
}

struct thread *promoted_thread_await(struct carrier *self)
{
	struct private_carrier *p = (struct private_carrier *)self;
	uint64_t began = clock_ticks();
	struct thread *t;

	for (;;) {
		/* The leader stays: /proc/self works through it. */
		if (LOAD(&p->ended, acquire) && self != leader) {
			threads_drain_caches();
			kthread_exit();
		}
		wheel_advance(&self->timers, clock_now(), timer_wake_thread);
		t = EXCHANGE(&self->run_next, NULL, acquire);
		if (t)
			break;
		kthread_sleep(&self->kthread, wheel_due(&self->timers));
	}
	if (!p->named)
		kthread_set_name(t->name);
	p->named = true;
	self->cpu_mark.ticks += clock_ticks() - began;
	return t;
}
