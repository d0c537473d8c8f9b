/* policy_state.h - what the threads' side of the policy (policy.c) and the monitor's (review.c)
 * tell each other. All of it is hints. */
#pragma once

#include "arch/probes.h"
#include "base/clock.h"
#include "base/options.h"
#include "sched/kernel/limits.h"
#include "sched/kernel/policy.h"

/* A run that keeps others waiting for longer than a kernel's switch would. */
#define LONG_RUN MILLISECOND
/* The shortest run that may have blocked for longer than a move takes. */
#define SUSPECT_RUN (100 * MICROSECOND)
/* Evidence this far apart does not add up, and a lease that idles for so long ends. */
#define MEMORY (100 * MILLISECOND)
/* Runs that are this long on average still count as computing, for a thread that has moved. */
#define STILL_LONG_RUN (300 * MICROSECOND)
#define REVIEW_SPAN (20 * MILLISECOND)

extern struct policy_state {
	_Atomic enum policy mode; /* follows options.policy, which `weft set` writes */
	_Atomic bool crowded;	  /* brief runs alone keep the carriers busy */
	_Atomic bool congested;	  /* threads queue behind runs that are far longer than a switch */
	_Atomic bool unwatched;	  /* the monitor sleeps until a leased thread does something */
	_Atomic bool warned;
	_Atomic bool has_many_threads;
	struct node *_Atomic hog_node; /* while hogs are to go there */
	_Atomic bool has_refused_hog, lends;
	_Atomic int64_t reports_until; /* `mode` is POLICY_KERNEL for a crash reporter */

	_Atomic uint32_t reapings CACHE_ALIGNED;
	_Atomic int64_t distrusts_until, traced_at;
	_Atomic unsigned shed; /* leases for computing or stalling, since the monitor's last look */
	/* Such leases, as last counted plus those since. */
	_Atomic unsigned light CACHE_ALIGNED, computing;
	_Atomic unsigned computing_apart; /* those that could not go to the hogs' node */

	/* A rough mean, in ticks, of what each carrier keeps while congested. */
	_Atomic uint64_t usual_run CACHE_ALIGNED;
} policy;

/* hogs.c. These four are for a thread that is at a switch. */
/* It has earned a lease by computing. False if it is to have that. */
bool hog_does_without_lease(struct thread *t);
/* Its lease for computing has ended. */
void hog_follow_others(struct thread *t);
/* Under --chaos, every other time: true if it goes to the hogs' node in place of a lease. */
bool hog_is_chosen_by_chaos(struct thread *t);
/* It is on the hogs' node. False if it has now left. */
bool hog_stays(struct thread *t, enum step step, uint64_t used, bool needs_kthread);
/* For anybody. */
bool hog_may_share(struct thread *t);
bool hog_must_give_up_lease(struct thread *t);
/* For the monitor. */
void hogs_review(int64_t now);

static inline bool is_light_reason(enum counter reason)
{
	return reason == COUNT_LEASED_ALONE || reason == COUNT_LEASED_LIGHT;
}

/* A tracer's first hits make runs seem long, and the kernel loses hits while a thread starts. */
static inline bool is_newly_traced(int64_t now)
{
	int64_t none = 0;

	if (likely(!LOAD(&probe_page, relaxed)))
		return false;
	return CAS(&policy.traced_at, &none, now) || now - none < 2 * SECOND;
}

/* Half of a limit on tasks is left for the program's children, and for calls that must block. */
static inline unsigned most_leases(void)
{
	unsigned most = limits_most_tasks() / 2;

	if (LOAD(&policy.mode, relaxed) != POLICY_KERNEL)
		return MIN(most, MOST_LEASES);
	return LOAD(&options.policy, relaxed) == POLICY_KERNEL ? most : MIN(most, MOST_REPORTED);
}
