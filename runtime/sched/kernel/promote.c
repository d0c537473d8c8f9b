#include "sched/kernel/promote.h"

#include "numa/topology.h"
#include "sched/kernel/census.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/keeper.h"
#include "sched/kernel/lease.h"
#include "sched/kernel/roster.h"
#include "sched/kernel/supply.h"
#include "sched/wait.h"

static PER_ACTIVATION struct kthread *leader;
static PER_ACTIVATION _Atomic bool leader_must_end;

struct kthread *promote_adopt_leader(void)
{
	leader = kthread_new(KTHREAD_PROMOTED);
	if (!leader)
		return NULL;
	STORE(&leader->promotion.id, process_id, relaxed);
	STORE(&leader->promotion.gets_signals, true, relaxed); /* other processes know its id */
	kthread_adopt(leader);
	return leader;
}

struct kthread *promote_leader(void)
{
	return leader;
}

void promote_end_leader(void)
{
	STORE(&leader_must_end, true, release);
	kthread_ring(leader);
}

pid_t promoted_id_for(pid_t id)
{
	if (id <= 0 || id_is_virtual(id))
		return id;
	for (struct kthread *k = kthread_first(); k; k = k->next) {
		if (k->role != KTHREAD_PROMOTED || LOAD(&k->tid, relaxed) != id)
			continue;
		pid_t own = LOAD(&k->promotion.id, relaxed);

		return own ? own : id;
	}
	return id;
}

static long bind_kthread(pid_t id, enum counter reason)
{
	struct kthread *k = id == process_id ? leader : supply_take(KTHREAD_PROMOTED), *none = NULL;

	if (!k)
		return -EAGAIN;
	struct thread *t = thread_find_and_lock(id);
	bool bound = t && CAS(&t->place.own_kthread, &none, k);

	if (bound) {
		k->node = t->place.home;
		STORE(&k->promotion.id, id, relaxed);
		count(reason);
	}
	if (t)
		unlock(&t->lock);
	if (k != leader && bound)
		supply_assign(k, supply_run_threads, NULL);
	else if (k != leader) /* meanwhile the others may have dropped rights without it */
		supply_end(k);
	if (bound)
		thread_alert(t, ATTENTION_MOVE);
	return t ? 0 : -ESRCH;
}

long thread_promote_by_id(struct thread *self, pid_t id, enum counter reason)
{
	struct thread *t = thread_find(id);
	long result = t && promotion_of(t) ? 0 : bind_kthread(id, reason);

	t = result ? NULL : thread_find_and_lock(id);
	if (!t)
		return result ? result : -ESRCH;
	struct kthread *k = LOAD(&t->place.own_kthread, acquire);
	struct promotion *p = &k->promotion;

	if (reason == COUNT_PROMOTED_PRIORITY)
		STORE(&p->has_priority, true, relaxed);
	/* These change state that clone hands on. */
	bool is_own_state = reason == COUNT_PROMOTED_NAMESPACE ||
			    reason == COUNT_PROMOTED_SECURITY || reason == COUNT_PROMOTED_PRIORITY;
	bool is_new = !p->cause.reason;

	/* The cause is what its children would be promoted for, if anything. */
	if (is_new || (!p->has_own_state && (is_own_state || reason == COUNT_PROMOTED_AFFINITY)))
		p->cause = cause_of_call(self, reason);
	p->has_own_state |= is_own_state;
	p->was_placed |= reason == COUNT_PROMOTED_AFFINITY;
	result = LOAD(&k->tid, relaxed);
	unlock(&t->lock);
	if (is_new)
		census_note_holder();
	if (t == self && k != kthread_self())
		thread_suspend(self, STEP_MOVE);
	return result;
}

long thread_promote(struct thread *self, enum counter reason)
{
	long tid = thread_promote_by_id(self, LOAD(&self->id, relaxed), reason);

	return MIN(tid, 0);
}

struct affinity {
	struct cpu_mask cpus, nodes;
	long policy;
};

static long read_affinity(void *data)
{
	struct affinity *into = data;

	sys(SYS_sched_getaffinity, 0, sizeof(into->cpus), &into->cpus);
	return sys(SYS_get_mempolicy, &into->policy, &into->nodes, 8 * sizeof(into->nodes));
}

/* Libraries probe what they may set and then put it back, as libnuma does when it is loaded. */
static bool is_placed_apart(void)
{
	struct affinity own = { 0 }, usual = { 0 };

	read_affinity(&own);
	keeper_run(read_affinity, &usual);
	return memcmp(&own, &usual, sizeof(own)) != 0;
}

bool thread_has_own_state(struct thread *t)
{
	const struct promotion *p = promotion_of(t);

	return p && (p->has_own_state || (p->was_placed && is_placed_apart()));
}

static struct cause cause_for_child(struct thread *creator)
{
	const struct promotion *p = promotion_of(creator);

	if (!p || !(p->has_own_state || p->was_placed)) /* it is for the flags of the call */
		return cause_of_call(creator, COUNT_PROMOTED_INHERITED);
	struct cause cause = p->cause;

	cause.inherited = true;
	return cause;
}

long thread_promote_child(struct thread *child)
{
	struct kthread *k = kthread_new(KTHREAD_PROMOTED);

	if (!k)
		return -EAGAIN;
	k->promotion.has_own_state = true;
	k->promotion.cause = cause_for_child(thread_self());
	STORE(&k->promotion.has_priority, true, relaxed);
	STORE(&k->promotion.id, LOAD(&child->id, relaxed), relaxed);
	k->node = child->place.home;
	if (kthread_start(k, supply_run_threads))
		return -EAGAIN;
	STORE(&k->promotion.holds_rights, LOAD(&k->lineage, relaxed) != NULL, release);
	STORE(&child->place.own_kthread, k, release);
	count(COUNT_PROMOTED_INHERITED);
	census_note_holder();
	return 0;
}

struct thread *promoted_thread_await(struct kthread *self)
{
	struct promotion *p = &self->promotion;
	uint64_t began = clock_ticks();
	struct thread *t;

	if (!runs_promoted() && (t = lease_await(self)))
		return t;
	if (!runs_promoted())
		supply_stand_down(self);
	/* Acquire pairs with the release in enqueue(). */
	while (!(t = EXCHANGE(&p->runnable, NULL, acquire))) {
		if (unlikely(LOAD(&p->relay_wanted, relaxed))) {
			sigbits mask =
				sys_sigmask(SIG_SETMASK, ALL_SIGNALS); /* as in the handler */

			sched_hooks.collect_signals(self);
			sys_sigmask(SIG_SETMASK, mask);
		}
		/* The leader stays if it can: /proc/self works through it. */
		if (LOAD(self == leader ? &leader_must_end : &p->ended, acquire)) {
			threads_drain_caches();
			kthread_exit();
		}
		if (!p->wake_at || clock_now() < p->wake_at) {
			kthread_sleep(self, p->wake_at ? p->wake_at : NEVER);
			continue;
		}
		p->wake_at = 0;
		if ((t = thread_find(LOAD(&p->id, relaxed))))
			timer_wake_thread(&t->wait.timer);
	}
	if (!p->named)
		kthread_set_name(t->name);
	p->named = true;
	p->wake_at = 0; /* the thread looks at its deadline before it parks again */
	self->cpu_mark.ticks += clock_ticks() - began;
	return t;
}
