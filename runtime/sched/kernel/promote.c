#include "sched/kernel/promote.h"

#include "arch/probes.h"
#include "sched/kernel/census.h"
#include "sched/kernel/class.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/lease.h"
#include "sched/kernel/roster.h"
#include "sched/kernel/supply.h"
#include "sched/wait.h"

#define RECLAIM_PAUSE (200 * MICROSECOND)
/* One in transit mostly lacks only CPU time, but may be stuck in a page fault. */
#define TRANSIT_PATIENCE (5 * SECOND)

enum { MOST_RECLAIMS = 500 };

static PER_ACTIVATION struct kthread *leader;
static PER_ACTIVATION _Atomic bool leader_must_end;

struct kthread *promote_adopt_leader(void)
{
	leader = kthread_new(KTHREAD_PROMOTED);
	if (!leader)
		return NULL;
	leader->node = nodes[0];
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

void promoted_id_remember(struct thread *self)
{
	struct kthread *k = kthread_self();

	k->is_spent = true;
	id_note_kernel_id(LOAD(&self->id, relaxed), LOAD(&k->tid, relaxed));
}

pid_t promoted_id_for(pid_t id)
{
	if (id <= 0 || id == process_id || id_is_virtual(id))
		return id;
	struct kthread *k = kthread_find(id);
	struct thread *leased = k ? LOAD(&k->lease.thread, acquire) : NULL;
	pid_t own = leased ? LOAD(&leased->id, relaxed) : k ? LOAD(&k->promotion.id, relaxed) : 0;

	return own ? own : id_noted_for(id);
}

/* NULL if it needs a fresh one, of its class. */
static struct kthread *choose_locked(struct thread *t, struct kthread *fresh)
{
	ASSERT_LOCKED(&t->lock);
	struct kthread *own = LOAD(&t->place.own_kthread, relaxed);

	if (own || t == main_thread)
		return own ? own : leader;
	return LOAD(&t->place.leased, acquire) ?:
		       (fresh && fresh->class == t->place.home->class ? fresh : NULL);
}

static void bind_locked(struct thread *t, struct kthread *k, enum counter reason)
{
	ASSERT_LOCKED(&t->lock);
	k->node = t->place.home;
	STORE(&k->promotion.id, LOAD(&t->id, relaxed), relaxed);
	k->promotion.began_at = clock_ticks();
	STORE(&k->role, KTHREAD_PROMOTED, seq_cst);
	STORE(&t->place.own_kthread, k, seq_cst);
	count(reason);
}

static bool may_have_own_state(const struct kthread *k)
{
	return k->state.origin || LOAD(&k->state.has_settings, relaxed);
}

static void note_need_locked(struct thread *t, struct kthread *k, struct cause cause, bool lasts)
{
	ASSERT_LOCKED(&t->lock);
	const enum counter reason = cause.reason;
	const bool had_own_state = may_have_own_state(k);
	struct promotion *p = &k->promotion;
	bool is_setting = reason == COUNT_PROMOTED_PRIORITY || reason == COUNT_PROMOTED_AFFINITY;

	p->lasts |= lasts || t == main_thread || t->place.stays_virtual;
	p->calls_begun += !lasts;
	if (reason == COUNT_PROMOTED_PRIORITY)
		STORE(&p->has_priority, true, relaxed);
	if (reason == COUNT_PROMOTED_PRIORITY && t == main_thread) /* it might starve its peer */
		STORE(&wakeful_tid, 0, relaxed);
	if (is_setting && !lasts)
		STORE(&k->state.has_settings, true, release);
	/* These change state that clone hands on. */
	if (lasts && (reason == COUNT_PROMOTED_NAMESPACE || reason == COUNT_PROMOTED_SECURITY ||
		      reason == COUNT_PROMOTED_PRIORITY))
		class_begin_lineage(k);
	/* The cause is what its children would be promoted for, if anything. */
	if (!p->cause.reason || (!had_own_state && may_have_own_state(k)))
		p->cause = cause;
}

/* On its own kernel thread. */
static void take_up(struct thread *t)
{
	if (lease_of(t))
		lease_end(t);
	class_leave(t);
}

/* At a limit on tasks, a lease for speed must not make a call fail. Its kernel thread reaches the
 * supply a moment after it ends, and another lease may take that first. */
static struct kthread *reclaim_kthread(struct thread *self, unsigned class)
{
	/* One may go from any of these states to the next while they are looked at. */
	if (!lease_any_in_transit(class) && !lease_reclaim(class, 1) &&
	    !lease_any_in_transit(class))
		return supply_take_idle(class, KTHREAD_PROMOTED);
	const int64_t deadline = self->wait.deadline, give_up_at = clock_now() + TRANSIT_PATIENCE;
	const clockid_t clock = self->wait.clock;
	struct kthread *k = NULL;

	for (unsigned round = 1;
	     round <= MOST_RECLAIMS || (clock_now() < give_up_at && lease_any_in_transit(class));
	     round++) {
		wait_begin(self, WAIT_PROMOTION, CLOCK_MONOTONIC, clock_now() + RECLAIM_PAUSE);
		while (!wait_check_deadline(self))
			thread_suspend(self, STEP_PARK);
		if ((k = supply_take_idle(class, KTHREAD_PROMOTED)))
			break;
		lease_reclaim(class, round); /* some are in calls that cannot be cut */
	}
	wait_begin(self, WAIT_PROMOTION, clock, deadline);
	return k ?: supply_take_idle(class, KTHREAD_PROMOTED);
}

/* A shared lock and execve do without one, and a fork would fail anyway. */
static struct kthread *find_kthread(struct thread *self, unsigned class, enum counter reason)
{
	struct kthread *k = supply_take(class, KTHREAD_PROMOTED);

	if (k || !arch_may_dispatch_syscalls())
		return k;
	if (!class && reason != COUNT_PROMOTED_LOCK &&
	    (reason != COUNT_PROMOTED_PROCESS || self->call == SYS_prctl))
		k = supply_take_reserved();
	return k || !self ? k : reclaim_kthread(self, class);
}

static long promote(struct thread *self, pid_t id, enum counter reason, bool lasts)
{
	struct kthread *fresh = NULL, *k = NULL;
	struct thread *t;
	long tid = -ESRCH;

	while ((t = thread_find_and_lock(id)) && !(k = choose_locked(t, fresh))) {
		unsigned class = t->place.home->class;

		unlock(&t->lock);
		if (fresh)
			supply_end(fresh);
		fresh = find_kthread(self, class, reason);
		if (!fresh && thread_find(id) && !promotion_of(t) && !lease_of(t))
			return -EAGAIN;
	}
	bool is_new = t && !promotion_of(t);

	if (is_new)
		bind_locked(t, k, reason);
	if (t) {
		note_need_locked(t, k, cause_of_call(self, reason), lasts);
		tid = LOAD(&k->tid, relaxed);
		unlock(&t->lock);
	}
	if (fresh && fresh == k)
		supply_assign(k, supply_run_threads, NULL);
	else if (fresh) /* meanwhile the others may have dropped rights without it */
		supply_end(fresh);
	if (is_new)
		census_note_holder();
	if (is_new && t != self)
		thread_alert(t, ATTENTION_MOVE);
	if (t && t == self && k != kthread_self())
		thread_suspend(self, STEP_MOVE);
	if (t && t == self)
		take_up(self);
	return tid;
}

long thread_promote_by_id(struct thread *self, pid_t id, enum counter reason)
{
	return promote(self, id, reason, true);
}

long thread_promote(struct thread *self, enum counter reason)
{
	long tid = promote(self, LOAD(&self->id, relaxed), reason, true);

	return MIN(tid, 0);
}

long thread_promote_for_call(struct thread *self, pid_t id, enum counter reason)
{
	return promote(self, id, reason, false);
}

void promotion_ask_review(struct kthread *k)
{
	struct thread *t = thread_find(LOAD(&k->promotion.id, relaxed));

	STORE(&k->promotion.may_end, true, seq_cst);
	if (t)
		thread_alert(t, ATTENTION_MOVE);
}

void thread_end_promoted_call(pid_t id)
{
	struct thread *t = thread_find_and_lock(id);

	if (!t)
		return;
	struct kthread *k = LOAD(&t->place.own_kthread, relaxed);
	bool may_end =
		k && ++k->promotion.calls_ended == k->promotion.calls_begun && !k->promotion.lasts;

	unlock(&t->lock);
	if (may_end)
		promotion_ask_review(k);
}

/* The calls made so far, or -1 if the promotion is needed. */
static long calls_if_unneeded_locked(struct thread *t)
{
	ASSERT_LOCKED(&t->lock);
	const struct promotion *p = promotion_of(t);

	return p->lasts || p->calls_begun != p->calls_ended ? -1L : p->calls_begun;
}

static void demote_locked(struct kthread *self, struct thread *t)
{
	ASSERT_LOCKED(&t->lock);
	class_leave_crowd(&self->promotion.crowd);
	self->node = t->place.home;
	self->class = self->node->class;
	/* It did not come from that supply, which would only grow. */
	self->is_spent |= self->class != 0;
	if (!self->class)
		STORE(&self->state.has_settings, false, relaxed);
	STORE(&self->role, KTHREAD_CARRIER, seq_cst);
	lease_take_over(self, t);
	self->promotion =
		(struct promotion){ .holds_rights = LOAD(&self->promotion.holds_rights, relaxed),
				    .stagings = LOAD(&self->promotion.stagings, relaxed) };
	STORE(&t->place.own_kthread, NULL, seq_cst);
}

static void release_left_behind(struct promotion *p)
{
	if (p->left_behind)
		supply_assign(p->left_behind, supply_stand_down, NULL);
	p->left_behind = NULL;
}

void promotion_review(struct kthread *self, struct thread *t)
{
	struct promotion *p = &self->promotion;

	if (p->left_behind && !probes_may_await(&t->context))
		release_left_behind(p);

	/* A promotion in place shows in the role a moment before it does in the thread. */
	lock(&t->lock);
	long calls = calls_if_unneeded_locked(t);

	unlock(&t->lock);
	take_up(t);
	if (calls < 0)
		class_leave_crowd(&p->crowd);
	if (calls < 0 || !LOAD(&p->may_end, relaxed))
		return;
	probes_look();
	if (p->left_behind || probes_may_await(&t->context)) /* then it cannot leave just now */
		return;
	STORE(&p->may_end, false, seq_cst);
	if (!class_admit(t, &p->crowd))
		return;
	lock(&t->lock);
	bool is_unchanged = calls_if_unneeded_locked(t) == calls;

	if (is_unchanged)
		demote_locked(self, t);
	unlock(&t->lock);
	if (!is_unchanged)
		class_leave(t);
	else if (LOAD(&p->holds_rights, relaxed))
		sched_hooks.release_rights();
}

bool thread_has_own_state(struct thread *self)
{
	return runs_promoted() ? !class_is_first(kthread_self()) : self->place.home->class;
}

pid_t thread_stand_in(struct thread *t)
{
	lock(&t->lock);
	struct kthread *k = LOAD(&t->place.own_kthread, relaxed), *leased = lease_of(t);

	if (k) /* a file that is opened there must stay good */
		k->promotion.lasts = true;
	else if (leased && LOAD(&leased->tenant.is_parent, relaxed))
		k = leased;
	else if (!thread_class(t))
		k = first_holder();
	pid_t tid = k ? LOAD(&k->tid, relaxed) : class_tid_like(t);

	unlock(&t->lock);
	return tid;
}

static struct cause cause_for_child(struct thread *creator)
{
	if (!runs_promoted() ||
	    !may_have_own_state(kthread_self())) /* it is for the call's flags */
		return cause_of_call(creator, COUNT_PROMOTED_INHERITED);
	struct cause cause = kthread_self()->promotion.cause;

	cause.inherited = true;
	return cause;
}

long thread_promote_child(struct thread *child, bool lasts, long (*start)(struct kthread *))
{
	struct kthread *k = kthread_new(KTHREAD_PROMOTED);

	if (!k)
		return -EAGAIN;
	k->promotion.lasts = lasts;
	STORE(&k->promotion.may_end, true, relaxed);
	k->promotion.cause = cause_for_child(thread_self());
	STORE(&k->promotion.has_priority, true, relaxed);
	k->promotion.began_at = clock_ticks();
	k->node = child->place.home;
	if (start ? start(k) : kthread_start(k, supply_run_threads))
		return -EAGAIN;
	STORE(&k->promotion.holds_rights, LOAD(&k->lineage, relaxed) != NULL, release);
	STORE(&child->place.own_kthread, k, release);
	thread_flag(child, ATTENTION_MOVE); /* for the first review */
	count(COUNT_PROMOTED_INHERITED);
	census_note_holder();
	return 0;
}

static void serve_promotion(struct kthread *self)
{
	struct promotion *p = &self->promotion;

	if (unlikely(LOAD(&p->relay_wanted, relaxed))) {
		sigbits mask = sys_sigmask(SIG_SETMASK, ALL_SIGNALS); /* as in the handler */

		sched_hooks.collect_signals(self);
		sys_sigmask(SIG_SETMASK, mask);
	}
	if (LOAD(&p->ended, acquire))
		release_left_behind(p);
	if (LOAD(self == leader ? &leader_must_end : &p->ended, acquire)) {
		class_leave_crowd(&p->crowd);
		threads_drain_caches();
		kthread_exit();
	}
}

static void lend_leader(struct thread *t)
{
	lock(&t->lock); /* another thread may be promoting it in place */
	if (!promotion_of(t))
		STORE(&leader->role, KTHREAD_CARRIER, seq_cst);
	unlock(&t->lock);
}

/* `t` is a guess, and may be NULL. */
static void sleep_for(struct kthread *self, const struct thread *t)
{
	const struct footprint footprint = t ? footprint_of(self, t) : (struct footprint){ 0 };

	kthread_sleep(self, self->tenant.wake_at ? self->tenant.wake_at : NEVER);
	if (t)
		footprint_fetch(footprint);
}

struct thread *tenant_await(struct kthread *self)
{
	struct tenant *tenant = &self->tenant;
	uint64_t began = clock_ticks();
	struct thread *t;

	if (self == leader)
		STORE(&self->role, KTHREAD_PROMOTED, seq_cst);
	/* Acquire pairs with the release in enqueue(). */
	while (!(t = EXCHANGE(&tenant->runnable, NULL, acquire))) {
		/* In this order, since a promotion in place ends the lease afterwards. */
		struct thread *leased = LOAD(&self->lease.thread, acquire);

		if (runs_promoted())
			serve_promotion(self);
		else if (!leased)
			supply_stand_down(self);
		if (!tenant->wake_at || clock_now() < tenant->wake_at) {
			sleep_for(self, leased);
			continue;
		}
		tenant->wake_at = 0;
		if ((t = leased ? leased : thread_find(LOAD(&self->promotion.id, relaxed))))
			timer_wake_thread(&t->wait.timer);
	}
	if (self == leader && lease_of(t))
		lend_leader(t);
	if (!tenant->named)
		kthread_set_name(t->name);
	tenant->named = true;
	tenant->wake_at = 0; /* the thread looks at its deadline before it parks again */
	self->cpu_mark.ticks += clock_ticks() - began;
	return t;
}
