/* review.c - the monitor's side of the policy: how loaded the carriers are, and which leases to
 * end.
 */
#include "numa/topology.h"
#include "sched/cputime.h"
#include "sched/idle.h"
#include "sched/kernel/lease.h"
#include "sched/kernel/policy_state.h"
#include "sched/thrift.h"

#define CONGESTING_RUN (30 * MICROSECOND) /* so far, when the monitor looks */
#define BRIEF_RUN (500 * MICROSECOND)
#define IDLE_REVIEW_SPAN (250 * MILLISECOND)
/* Many a main thread wakes each second, and would move twice for that. */
#define MAIN_IDLE_SPAN (1200 * MILLISECOND)

enum { FEW_THREADS = 16, FEW_FOR_A_CARRIER = 4 };

static PER_ACTIVATION struct {
	int64_t at, crowding_at;
	unsigned looks, brief, waiting, waiting_for_brief, waiting_for_long;
	unsigned switches, sheddings;
	bool rests;
	bool has_strays; /* kernel threads that run a thread with no carrier and no lease */
} review CACHE_ALIGNED;

void policy_note_carrier(bool awake, bool others_wait, int64_t ran, unsigned switches)
{
	review.switches += switches;
	review.looks++;
	review.brief += awake && ran < BRIEF_RUN;
	review.waiting += others_wait;
	review.waiting_for_brief += others_wait && ran < BRIEF_RUN;
	review.waiting_for_long += others_wait && ran >= CONGESTING_RUN;
}

bool policy_would_lease(struct thread *t)
{
	return LOAD(&policy.mode, relaxed) != POLICY_VIRTUAL && !LOAD(&policy.crowded, relaxed) &&
	       !t->place.stays_virtual && LOAD(&lease_count, relaxed) < most_leases();
}

void policy_note_handoff(void)
{
	review.has_strays = true;
}

bool policy_spares_tracer(int64_t now)
{
	probes_look();
	return is_newly_traced(now);
}

bool policy_trusts_stalls(int64_t now)
{
	return LOAD(&policy.mode, relaxed) != POLICY_VIRTUAL &&
	       now >= LOAD(&policy.distrusts_until, relaxed) &&
	       LOAD(&policy.computing, relaxed) <= carriers_on_duty() &&
	       !LOAD(&policy.hog_node, relaxed);
}

bool policy_is_shedding(void)
{
	unsigned gone = LOAD(&policy.shed, relaxed) ? EXCHANGE(&policy.shed, 0, relaxed) : 0;

	review.sheddings += gone;
	return gone;
}

static void review_usual_run(void)
{
	uint64_t sum = 0, busy = 0;

	FOR_EACH_NODE(node) {
		FOR_EACH_CARRIER(c, node) {
			if (LOAD((_Atomic bool *)&c->idle.asleep, relaxed) ||
			    LOAD(&c->duty, relaxed) != CARRIER_ON_DUTY || node_is_for_hogs(node))
				continue;
			sum += LOAD(&c->usual_run, relaxed);
			busy++;
		}
	}
	uint64_t old = LOAD(&policy.usual_run, relaxed), mean = busy ? sum / busy : old;

	if (mean > old + old / 8 || mean < old - old / 8) /* every switch reads it */
		STORE(&policy.usual_run, mean, relaxed);
}

/* The kernel shares the CPUs out by kernel thread, so dozens that compute would outvote a carrier
 * that serves thousands. Back on the carriers, they get half at most. */
static void review_crowding(int64_t now)
{
	enum { FEWEST_LOOKS = 8 };
	unsigned looks = review.looks;

	if (now - review.crowding_at < 2 * REVIEW_SPAN)
		return;
	bool crowded = LOAD(&policy.crowded, relaxed) ?
			       4 * review.brief >= looks :
			       4 * review.waiting_for_brief >= 3 * looks &&
				       review.switches >= 16 * (review.sheddings + 1);
	/* A look can itself take the CPU from a run, which then seems long. */
	bool runs_are_long = (now - review.crowding_at) * carriers_on_duty() >=
			     review.switches * CONGESTING_RUN / 2;
	bool congested = runs_are_long && 2 * review.waiting >= looks &&
			 2 * review.waiting_for_long >= review.waiting;

	UPDATE(&policy.crowded, crowded && looks >= FEWEST_LOOKS);
	UPDATE(&policy.congested, congested && looks >= FEWEST_LOOKS);
	review.switches = review.sheddings = 0;
	review.looks = review.brief = review.waiting = 0;
	review.waiting_for_brief = review.waiting_for_long = 0;
	review.crowding_at = now;
}

/* Only then is it kicked: a kick would restart a page fault that it waits in. */
static bool is_computing(struct kthread *k)
{
	int64_t cpu = cputime_of(k), used = cpu - k->lease.seen.cpu;
	uint64_t run = LOAD(&k->switched_at, relaxed);
	bool same_run = run == k->lease.seen.run;

	k->lease.seen.cpu = cpu;
	k->lease.seen.run = run;
	return same_run && used >= LONG_RUN;
}

/* Only the thread can ask whether it still has a child. */
static bool is_surely_pinned(struct kthread *k)
{
	return LOAD(&k->tenant.pins, relaxed) ||
	       (LOAD(&k->tenant.is_parent, relaxed) &&
		k->lease.seen.reapings == LOAD(&policy.reapings, relaxed));
}

/* Returns false if the lease needs no further look until its thread does something. */
static bool review_lease(struct kthread *k, struct thread *t, int64_t now)
{
	enum policy mode = LOAD(&policy.mode, relaxed);
	uint32_t activity = LOAD(&k->lease.activity, relaxed);
	bool waits = !LOAD(&k->current, relaxed) || LOAD(&k->lease.cut, relaxed) == CUT_ALLOWED;
	bool was_active = activity != k->lease.seen.activity;

	if (was_active || !waits)
		k->lease.seen.active_at = now;
	k->lease.seen.activity = activity;
	if (mode == POLICY_KERNEL || k->lease.tied || is_surely_pinned(k))
		return was_active || (!waits && LOAD(&k->phase, relaxed) != PHASE_IN_KERNEL);
	bool may_not_compute = mode == POLICY_VIRTUAL || LOAD(&policy.crowded, relaxed) ||
			       hog_must_give_up_lease(t);
	int64_t patience = t == main_thread ? MAIN_IDLE_SPAN : MEMORY;

	if (waits ? mode == POLICY_VIRTUAL || now - k->lease.seen.active_at >= patience :
		    may_not_compute && is_computing(k)) {
		k->lease.seen.reapings = LOAD(&policy.reapings, relaxed);
		if (waits && t == main_thread) /* which brings it back once its wait is over */
			thread_flag(t, ATTENTION_MOVE);
		lease_revoke(k, t);
	} else if (!waits && !may_not_compute && LOAD(&policy.hog_node, relaxed) &&
		   hog_may_share(t) && is_computing(k)) {
		/* It may have become a hog, which only it can find out, at a switch. */
		thread_flag(t, ATTENTION_PREEMPT);
		kthread_kick_politely(k);
	}
	return was_active || waits || LOAD(&k->phase, relaxed) != PHASE_IN_KERNEL;
}

static void review_kthreads(int64_t now)
{
	unsigned light = 0, computing = 0, apart = 0;
	bool needs_look = false;

	review.has_strays = false;
	for (struct kthread *k = kthread_first(); k; k = k->next) {
		struct thread *leased = LOAD(&k->lease.thread, acquire);
		struct thread *t = LOAD(&k->current, relaxed);

		if (leased) {
			light += is_light_reason(k->lease.reason);
			computing += k->lease.reason == COUNT_LEASED_COMPUTES;
			apart += k->lease.reason == COUNT_LEASED_COMPUTES && !hog_may_share(leased);
			needs_look |= review_lease(k, leased, now);
		} else if (t && k->role == KTHREAD_CARRIER && !kthread_holds_carrier(k) &&
			   LOAD(&k->phase, relaxed) != PHASE_IN_KERNEL) {
			review.has_strays = true;
			thread_flag(t, ATTENTION_PREEMPT);
			if (is_computing(k))
				kthread_kick_politely(k);
		}
	}
	/* Only the second such review in a row ends the watch: a thread may have missed the flag.
	 */
	bool was_unwatched = LOAD(&policy.unwatched, seq_cst);

	review.rests = was_unwatched && !needs_look;
	if (was_unwatched == needs_look)
		STORE(&policy.unwatched, !needs_look, seq_cst);
	UPDATE(&policy.light, light);
	UPDATE(&policy.computing, computing);
	UPDATE(&policy.computing_apart, apart);
}

/* NEVER unless a crash reporter may be looking. */
static int64_t report_ends_at(void)
{
	int64_t until = LOAD(&policy.reports_until, relaxed);

	return until && clock_now() < until ? until : NEVER;
}

void policy_apply(void)
{
	enum policy mode = LOAD(&options.policy, relaxed);
	uint64_t long_run = clock_ticks_in(SUSPECT_RUN);

	mode = mode <= POLICY_KERNEL ? mode : POLICY_AUTOMATIC;
	if (report_ends_at() != NEVER)
		mode = POLICY_KERNEL;
	if (mode == POLICY_VIRTUAL)
		long_run = UINT64_MAX;
	else if (mode == POLICY_KERNEL || options.chaos || LOAD(&policy.congested, relaxed))
		long_run = 0;
	UPDATE(&policy.mode, mode);
	UPDATE(&sched_long_run, long_run);
	UPDATE(&sched_short_run, MIN(long_run, BRIEF_TICKS));
}

void policy_seat_main_thread(void)
{
	if (LOAD(&policy.mode, relaxed) == POLICY_AUTOMATIC && !promotion_of(main_thread))
		lease_begin(kthread_self(), main_thread, COUNT_LEASED_MAIN);
}

/* After a pause, it goes back to the leader before it runs the program again. Returns when to look
 * next. */
static int64_t review_main_thread(int64_t now)
{
	struct thread *t = main_thread;

	if (LOAD(&policy.mode, relaxed) != POLICY_AUTOMATIC || lease_of(t) || promotion_of(t) ||
	    LOAD(&t->state, relaxed) != THREAD_PARKED || thread_attention(t) & ATTENTION_MOVE)
		return NEVER;
	int64_t paused = clock_ticks_to_ns(
		MAX((int64_t)(clock_ticks() - LOAD((_Atomic uint64_t *)&t->trace.left_at, relaxed)),
		    0));

	if (paused < REVIEW_SPAN)
		return now + REVIEW_SPAN - paused;
	thread_flag(t, ATTENTION_MOVE);
	return NEVER;
}

int64_t policy_review(int64_t now, bool carriers_active)
{
	bool has_leases = LOAD(&lease_count, seq_cst);
	int64_t report_end = report_ends_at();

	policy_apply();
	hogs_review(now);
	if (now - review.at >= REVIEW_SPAN) {
		review.at = now;
		UPDATE(&policy.has_many_threads,
		       threads_alive() > FEW_THREADS + FEW_FOR_A_CARRIER * topology.carrier_count);
		review_crowding(now);
		FOR_EACH_NODE(node)
			thrift_review(node, now);
		if (LOAD(&policy.congested, relaxed))
			review_usual_run();
		if (has_leases || review.has_strays || LOAD(&policy.light, relaxed) ||
		    LOAD(&policy.computing, relaxed))
			review_kthreads(now);
	}
	int64_t main_at = review_main_thread(now);

	if (carriers_active || review.has_strays)
		return review.at + REVIEW_SPAN;
	bool rests = review.rests && LOAD(&policy.unwatched, seq_cst);

	return MIN(main_at, has_leases && !rests ? now + IDLE_REVIEW_SPAN : report_end);
}
