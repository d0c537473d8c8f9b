/* hogs.c - where threads that compute go when they are too many for a lease each: to a node with
 * one more carrier for each CPU. The kernel then arbitrates between them and all others, as it does
 * for a lease. They all go, since one that kept its lease would get as much CPU time as dozens.
 *
 * Such a thread has HINT_AMONG_HOGS, so the policy sees each of its switches. Long runs earn it
 * credit and waits use that up. */
#include "sched/home.h"
#include "sched/kernel/class.h"
#include "sched/kernel/lease.h"
#include "sched/kernel/policy_state.h"

enum { LEASES_FOR_A_CPU = 8, MOST_CREDIT = 16 };

/* Leases use every CPU, whatever --carriers says. */
static unsigned usable_cpus(void)
{
	return placement_usable_cpus(&topology.allowed, topology.quota);
}

static unsigned most_hog_leases(void)
{
	return LEASES_FOR_A_CPU * MAX(usable_cpus(), 2);
}

/* Hogs that cannot share would outvote the rest, and a lock's waiter cannot lend its priority to a
 * thread in a queue. */
static bool is_sharing_fair(void)
{
	return LOAD(&policy.mode, relaxed) == POLICY_AUTOMATIC && !LOAD(&policy.lends, relaxed) &&
	       LOAD(&policy.computing_apart, relaxed) <= most_hog_leases() / 4;
}

void policy_note_lending(void)
{
	UPDATE(&policy.lends, true);
	UPDATE(&wakeful_tid, 0);
}

/* The main thread's lease takes no kernel thread of its own. */
bool hog_may_share(struct thread *t)
{
	return t != main_thread && !thread_class(t) && !t->place.settled && !t->place.stays_virtual;
}

bool hog_must_give_up_lease(struct thread *t)
{
	struct kthread *k = lease_of(t);

	return LOAD(&policy.hog_node, relaxed) && k && k->lease.reason == COUNT_LEASED_COMPUTES &&
	       hog_may_share(t);
}

void hog_follow_others(struct thread *t)
{
	/* Acquire pairs with hogs_review(), which has given the node its carriers. */
	struct node *node = LOAD(&policy.hog_node, acquire);

	if (!node || !hog_may_share(t) || promotion_of(t))
		return;
	home_change(t, node);
	t->place.hint = HINT_AMONG_HOGS;
	t->place.credit = MOST_CREDIT;
	count(COUNT_HOG_MOVES);
}

bool hog_does_without_lease(struct thread *t)
{
	if (!hog_may_share(t))
		return false;
	if (LOAD(&policy.hog_node, relaxed)) {
		hog_follow_others(t);
		FETCH(add, &policy.shed, 1, relaxed);
		return true;
	}
	bool is_refused =
		LOAD(&policy.computing, relaxed) >= most_hog_leases() && is_sharing_fair();

	if (is_refused)
		UPDATE(&policy.has_refused_hog, true);
	return is_refused;
}

bool hog_is_chosen_by_chaos(struct thread *t)
{
	if (t->place.credit++ % 2 || most_leases() <= most_hog_leases() || !hog_may_share(t))
		return false;
	UPDATE(&policy.has_refused_hog, true);
	hog_follow_others(t);
	return node_is_for_hogs(t->place.home);
}

bool hog_stays(struct thread *t, enum step step, uint64_t used, bool needs_kthread)
{
	uint64_t credit = t->place.credit + used / clock_ticks_in(STILL_LONG_RUN);

	t->place.credit = MIN(credit - (step == STEP_PARK || step == STEP_YIELD), MOST_CREDIT);
	if (t->place.credit && !needs_kthread && LOAD(&policy.hog_node, relaxed))
		return true;
	home_change(t, home_usual(t));
	return false;
}

void hogs_review(int64_t now)
{
	static PER_ACTIVATION int64_t staffed_at, were_many_at;
	struct node *node = LOAD(&policy.hog_node, relaxed);

	if (likely(!node && !LOAD(&policy.has_refused_hog, relaxed)))
		return;
	if (!node || node_runnable_count(node) + LOAD(&policy.computing, relaxed) >
			     most_hog_leases() / 4 + LOAD(&policy.computing_apart, relaxed))
		were_many_at = now;
	if (!is_sharing_fair() || now - were_many_at >= 5 * MEMORY) {
		STORE(&policy.has_refused_hog, false, relaxed);
		STORE(&policy.hog_node, NULL, relaxed);
	} else if ((!node || LOAD(&node->carrier_count, relaxed) != usable_cpus()) &&
		   now - staffed_at >= REVIEW_SPAN) {
		/* At a limit on tasks, the leases that end make room for the rest. */
		STORE(&policy.has_refused_hog, false, relaxed);
		STORE(&policy.hog_node, class_staff_for_hogs(usable_cpus()), release);
		staffed_at = now;
	}
}
