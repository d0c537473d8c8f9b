#include "sched/kernel/lease.h"

#include "base/options.h"
#include "sched/kernel/census.h"
#include "sched/kernel/policy.h"
#include "sched/kernel/promote.h"
#include "sched/kernel/supply.h"
#include "sched/trace.h"

/* The thread mostly arrives in a call that it began elsewhere, which a debugger is to see. */
static void run_leased(struct kthread *self)
{
	struct thread *t = self->supply.data;

	arch_call_beneath(&t->context, (void (*)(void *))supply_run_threads, self);
}

static void sign(struct kthread *k, struct thread *t, enum counter reason)
{
	k->lease.reason = reason;
	k->lease.call = CAUSE_NO_CALL;
	k->lease.is_for_speed = reason >= COUNT_LEASED_COMPUTES && reason < COUNT_LEASES_ENDED;
	k->lease.began_at = 0;
	k->lease.tied = k->lease.was_pinned = false;
	FETCH(add, &k->lease.activity, 1, relaxed);
	STORE(&k->lease.revoked, !k->lease.is_for_speed, relaxed);
	STORE(&k->lease.cut, CUT_FORBIDDEN, relaxed);
	STORE(&k->lease.thread, t, release);
	STORE(&t->place.leased, k, release);
	FETCH(add, &lease_count, 1, seq_cst);
	if (k->lease.is_for_speed)
		count(reason);
}

bool lease_begin(struct kthread *self, struct thread *t, enum counter reason)
{
	/* A first holder is wanted back, for its ring. */
	bool is_main = t == main_thread;
	bool stays = !is_main && !self->carrier && !self->supply.own_carrier;
	struct kthread *k = is_main ? promote_leader() :
			    stays   ? self :
				      supply_take(self->class, KTHREAD_CARRIER);

	if (!k)
		return false;
	if (stays)
		supply_unpin();
	k->node = node_is_for_hogs(self->node) ? t->place.home : self->node;
	sign(k, t, reason);
	if (!stays && !is_main)
		supply_assign(k, run_leased, t);
	census_note_holder();
	return true;
}

void lease_take_over(struct kthread *self, struct thread *t)
{
	sign(self, t, COUNT_DEMOTIONS);
}

static bool is_parent(struct kthread *self)
{
	if (LOAD(&self->tenant.is_parent, relaxed) && !kthread_has_child())
		STORE(&self->tenant.is_parent, false, relaxed);
	return LOAD(&self->tenant.is_parent, relaxed);
}

bool lease_try_end(struct kthread *self, struct thread *t)
{
	if (!runs_promoted() && LOAD(&self->tenant.pins, relaxed))
		return false;
	if (!runs_promoted() && is_parent(self)) {
		STORE(&self->lease.revoked, false, relaxed); /* until the next reaping */
		return false;
	}
	lock(&t->lock); /* or a promotion could take a kernel thread that is on its way out */
	lease_end(t);
	unlock(&t->lock);
	return true;
}

bool lease_try_pin(struct thread *self, enum counter reason)
{
	struct kthread *k = kthread_self();

	/* Whoever promotes it after this does so in place. But the main thread's is the leader. */
	lock(&self->lock);
	bool is_leased = !promotion_of(self) && lease_of(self) && self != main_thread;
	bool stays = is_leased || promotion_of(self) == &k->promotion;

	unlock(&self->lock);
	if (stays)
		FETCH(add, &k->tenant.pins, 1, relaxed);
	if (is_leased && !k->lease.was_pinned) {
		k->lease.reason = k->lease.is_for_speed ? k->lease.reason : reason;
		k->lease.call = k->lease.is_for_speed ? CAUSE_NO_CALL : self->call;
		count(reason);
	}
	if (is_leased) {
		policy_note_pin(self);
		k->lease.was_pinned = true;
	}
	return stays;
}

long lease_pin(struct thread *self, enum counter reason)
{
	if (lease_try_pin(self, reason))
		return 0;
	if (self != main_thread && !self->place.stays_virtual) {
		self->place.hint = HINT_PIN;
		thread_suspend(self, STEP_MOVE);
	}
	long result = 0;

	while (!result && !lease_try_pin(self, reason))
		result = thread_promote(self, reason);
	return result;
}

void lease_unpin(void)
{
	struct tenant *tenant = &kthread_self()->tenant;

	if (LOAD(&tenant->pins, relaxed))
		FETCH(sub, &tenant->pins, 1, relaxed);
}

void lease_note_reaping(void)
{
	struct kthread *self = kthread_self();

	if (!LOAD(&self->tenant.is_parent, relaxed) || is_parent(self))
		policy_note_reaping();
	else if (!self->lease.is_for_speed && !policy_pins_often(thread_self()))
		STORE(&self->lease.revoked, true, relaxed);
}

static void forbid_cut(struct kthread *k, struct thread *self)
{
	if (likely(lease_forbid_cut(self)))
		return;
	for (unsigned attempts = 0; LOAD(&k->lease.cut, acquire) != CUT_MADE;)
		backoff(&attempts);
	sys(SYS_sched_yield); /* the kick is here by the end of any call */
	thread_unflag(self, ATTENTION_EVICT);
	STORE(&k->lease.cut, CUT_FORBIDDEN, relaxed);
}

static long wait_in_call(struct thread *self, long number, const long args[6])
{
	struct tenant *tenant = &kthread_self()->tenant;

	STORE(&tenant->waits_since, clock_ticks(), relaxed);
	long result = thread_syscall_once(self, number, args);

	STORE(&tenant->waits_since, 0, relaxed);
	return result;
}

long lease_wait_in_call(struct thread *self, long number, const long args[6])
{
	struct kthread *k = lease_of(self);

	if (!k)
		return wait_in_call(self, number, args);
	/* The main thread mostly has a lease, and a tracer would see none of its waits. */
	bool is_to_park = LOAD(&k->lease.revoked, relaxed) ||
			  (unlikely(trace_gates.for_switches) && self == main_thread);

	if (is_to_park && !LOAD(&k->tenant.pins, relaxed)) {
		k->cut_result = -ERESTARTNOINTR;
		return CALL_CUT;
	}
	policy_note_own_wait(self);
	STORE(&k->lease.cut, CUT_ALLOWED, release);
	long result = wait_in_call(self, number, args);

	forbid_cut(k, self);
	return result;
}

void lease_revoke(struct kthread *k, struct thread *t)
{
	uint8_t cut = CUT_ALLOWED;

	STORE(&k->lease.revoked, true, seq_cst);
	if (LOAD(&k->current, seq_cst) != t) {
		thread_wake(t);
	} else if (CAS(&k->lease.cut, &cut, CUT_CLAIMED)) {
		/* The lease may be another thread's by now, which cannot leave until the cut is
		 * made. */
		thread_flag(LOAD(&k->lease.thread, acquire), ATTENTION_EVICT | ATTENTION_PREEMPT);
		kthread_kick(k);
		STORE(&k->lease.cut, CUT_MADE, release);
	} else {
		thread_flag(t, ATTENTION_PREEMPT);
		kthread_kick_politely(k);
	}
}

static bool can_be_reclaimed(struct kthread *k)
{
	return !k->is_spent && !k->lease.tied && !LOAD(&k->tenant.pins, relaxed) &&
	       !LOAD(&k->tenant.is_parent, relaxed);
}

bool lease_reclaim(unsigned class, unsigned most)
{
	unsigned revoked = 0;

	if (LOAD(&options.policy, relaxed) == POLICY_KERNEL)
		return false;
	for (struct kthread *k = kthread_first(); k && revoked < most; k = k->next) {
		struct thread *t = LOAD(&k->lease.thread, acquire);

		if (t && t != main_thread && k->class == class && can_be_reclaimed(k)) {
			lease_revoke(k, t);
			revoked++;
		}
	}
	return revoked;
}

/* A benched carrier's too. */
static bool is_holder(struct kthread *k)
{
	FOR_EACH_NODE(node)
		FOR_EACH_CARRIER(c, node)
			if (LOAD(&c->holder, relaxed) == k)
				return true;
	return false;
}

static bool is_in_transit(struct kthread *k)
{
	if (LOAD(&k->role, relaxed) != KTHREAD_CARRIER || !LOAD(&k->tid, relaxed) ||
	    k == promote_leader() || LOAD(&k->phase, relaxed) == PHASE_IN_KERNEL)
		return false;
	if (LOAD(&k->lease.thread, acquire))
		return LOAD(&options.policy, relaxed) != POLICY_KERNEL && k->lease.is_for_speed &&
		       LOAD(&k->lease.revoked, relaxed) && can_be_reclaimed(k);
	return !is_holder(k);
}

bool lease_any_in_transit(unsigned class)
{
	for (struct kthread *k = kthread_first(); k; k = k->next)
		if (k->class == class && is_in_transit(k))
			return true;
	return false;
}
