#include "sched/kernel/policy.h"

#include <sys/resource.h>

#include "base/text.h"
#include "sched/cputime.h"
#include "sched/idle.h"
#include "sched/kernel/lease.h"
#include "sched/kernel/policy_state.h"
#include "sched/kernel/promote.h"
#include "sched/trace.h"
#include "sched/wait.h"

#define POOL_CALLS_APART (200 * MICROSECOND)
/* Behind shorter runs a thread waits no longer than it would for a kernel's switch. */
#define HEAVY_RUN (60 * MICROSECOND)
/* A thread that makes futex calls and the like more often than this does them faster on a carrier.
 */
#define HANDS_OFF (30 * MICROSECOND)
/* Switches in the kernel then add a few hundredths to a thread's time. */
#define CALM_WAITS_APART MILLISECOND
#define DISTRUST_SPAN (50 * MILLISECOND)

#define NO_REASON COUNTER_TOTAL
/* In the place of a streak's reason: evidence against a lease. */
#define ONE_OF_THE_CROWD (COUNTER_TOTAL + 1)

/* A move to a kernel thread and back costs about what so many waits save on a carrier. */
enum { WAITS_WORTH_A_MOVE = 8 };
enum { MOST_ALONE = 20, MOST_LIGHT = 8, TIME_SHIFT = 10, CHAOS_ODDS = 64 };

_Static_assert(ONE_OF_THE_CROWD <= UINT8_MAX, "it fits a streak");

PER_ACTIVATION struct policy_state policy;

static bool is_longer(uint64_t ticks, int64_t span)
{
	return ticks >= clock_ticks_in(span);
}

static bool has_streak(const struct thread *t, enum counter reason, uint64_t at, int64_t span)
{
	uint32_t since = (uint32_t)(at >> TIME_SHIFT) - t->place.streak.at;

	return t->place.streak.reason == reason && !is_longer((uint64_t)since << TIME_SHIFT, span);
}

static uint32_t streak_time(void)
{
	return (uint32_t)(clock_ticks() >> TIME_SHIFT);
}

/* How many times in a row there has been this evidence, each within `span` of the last. */
static unsigned extend_streak(struct thread *t, enum counter reason, uint64_t at, int64_t span)
{
	bool goes_on = has_streak(t, reason, at, span);

	t->place.streak.length = goes_on ? MIN(t->place.streak.length + 1, UINT8_MAX) : 1;
	t->place.streak.reason = reason;
	t->place.streak.at = streak_time();
	return t->place.streak.length;
}

/* A lull now and then must not get such a thread a lease for being light or alone. */
static void note_one_of_the_crowd(struct thread *t)
{
	t->place.streak.reason = ONE_OF_THE_CROWD;
	t->place.streak.length = 1;
	t->place.streak.at = streak_time();
}

/* Threads that change mappings wait for the address space's lock, in those calls and in the first
 * faults after them. More kernel threads would only lengthen that queue. */
static bool are_for_address_space(struct kthread *self, const struct rusage *usage)
{
	uint32_t transfers = (uint32_t)(usage->ru_majflt + usage->ru_inblock + usage->ru_oublock);
	bool has_no_other_cause =
		!self->stall_causes.slow_call && transfers == self->stall_causes.transfers;
	bool has_mapped = self->stall_causes.mappings & 1;

	self->stall_causes.mappings = has_mapped << 1;
	self->stall_causes.slow_call = false;
	self->stall_causes.transfers = transfers;
	return has_mapped && has_no_other_cause;
}

/* How often the kernel thread has blocked outside the runtime's own sleeps since this was last
 * asked: never too many. Negative if a seccomp filter keeps that secret. */
static long count_stalls(struct kthread *self)
{
	struct rusage usage;

	if (sys(SYS_getrusage, RUSAGE_THREAD, &usage))
		return -1;
	int32_t stalls = (int32_t)((uint32_t)usage.ru_nvcsw - self->sleeps);

	self->sleeps = (uint32_t)usage.ru_nvcsw;
	return are_for_address_space(self, &usage) ? 0 : MAX(stalls, 0);
}

static bool has_stalled(struct kthread *self, uint64_t ran, uint64_t used)
{
	long stalls = count_stalls(self);

	return stalls < 0 ? used < ran / 2 : stalls > 0;
}

static uint32_t emulated_calls_since(struct kthread *self, uint32_t count)
{
	return kthread_emulated_calls(self) - count;
}

static bool chaos_strikes(void)
{
	return options.chaos && clock_ticks() * 0x9e3779b97f4a7c15UL < UINT64_MAX / CHAOS_ODDS;
}

/* Each lease takes CPU time from the carriers, where more such threads may be waiting for their
 * first run. So while others wait, a thread leaves only when its next turn has come. */
static enum counter judge_computing(struct carrier *c, struct thread *t, enum step step,
				    uint64_t began)
{
	bool others_wait = !c || carrier_has_work(c) || LOAD(&c->node->ready.length, relaxed);
	unsigned streak = extend_streak(t, COUNT_LEASED_COMPUTES, began, REVIEW_SPAN);

	if (LOAD(&policy.crowded, relaxed))
		return NO_REASON;
	if (!others_wait)
		return streak > 1 || step == STEP_PREEMPTED ? COUNT_LEASED_COMPUTES : NO_REASON;
	t->place.hint = HINT_COMPUTES;
	thread_flag(t, ATTENTION_MOVE);
	return NO_REASON;
}

static enum counter judge_long_run(struct kthread *self, struct thread *t, enum step step,
				   uint64_t ran, uint64_t used)
{
	uint64_t began = clock_ticks() - ran;
	bool overstayed = step == STEP_PREEMPTED || !self->carrier;
	bool stalled = has_stalled(self, ran, used);
	bool hands_off =
		!is_longer(ran, emulated_calls_since(self, self->calls_at_switch) * HANDS_OFF);

	if (!hands_off && stalled && (used < ran / 2 || !is_longer(ran, LONG_RUN)))
		return extend_streak(t, COUNT_LEASED_STALLS, began, MEMORY) >=
				       (overstayed ? 1 : 3) ?
			       COUNT_LEASED_STALLS :
			       NO_REASON;
	if (!hands_off && is_longer(used, LONG_RUN))
		return judge_computing(self->carrier, t, step, began);
	/* It was only short of a CPU, and more kernel threads would make that worse. */
	if (!self->carrier)
		STORE(&policy.distrusts_until, clock_now() + DISTRUST_SPAN, relaxed);
	return NO_REASON;
}

static enum counter judge_streak(struct thread *t, enum counter reason, bool goes_on, int64_t span,
				 unsigned enough)
{
	/* Under load, a few of any large crowd seem light. */
	unsigned most = reason == COUNT_LEASED_LIGHT ? MOST_LIGHT : MOST_ALONE;

	if (has_streak(t, ONE_OF_THE_CROWD, clock_ticks(), SECOND))
		return NO_REASON;
	if (has_streak(t, COUNT_PROMOTED_LOCK, clock_ticks(), MEMORY)) /* which must add up */
		return NO_REASON;
	if (!goes_on && t->place.streak.reason == reason)
		t->place.streak.length = 0;
	return goes_on && extend_streak(t, reason, clock_ticks(), span) >= enough &&
			       LOAD(&policy.light, relaxed) < most ?
		       reason :
		       NO_REASON;
}

static bool is_light(uint64_t ticks)
{
	uint64_t usual = LOAD(&policy.congested, relaxed) ? LOAD(&policy.usual_run, relaxed) : 0;

	return 3 * ticks < usual && is_longer(usual, HEAVY_RUN);
}

/* A wait that the runtime itself has brought about tells nothing of the thread. */
static bool waits_by_itself(const struct thread *t, enum step step)
{
	return step == STEP_PARK && t->wait.reason != WAIT_POOL && t->wait.reason != WAIT_RING;
}

static enum counter judge_in_congestion(struct thread *t, enum step step, uint64_t used)
{
	enum { WEIGHT = 32, ENOUGH = 10 };
	struct carrier *c = carrier_self();
	uint64_t usual = c ? LOAD(&c->usual_run, relaxed) : 0;

	/* The way from a batch to the next wait is only the end of the run before. */
	if (t->trace.reason == REASON_PARKED + WAIT_RING && is_light(used) &&
	    waits_by_itself(t, step))
		return NO_REASON;
	if (c && (!is_light(used) || waits_by_itself(t, step)))
		STORE(&c->usual_run,
		      usual - usual / WEIGHT + MIN(used, clock_ticks_in(LONG_RUN)) / WEIGHT,
		      relaxed);
	/* One that uses up a turn is one of the crowd, even if its next runs are brief. */
	if (step == STEP_YIELD && is_longer(used, HEAVY_RUN) && !is_longer(used, LONG_RUN) &&
	    t->place.streak.reason != COUNT_LEASED_STALLS)
		note_one_of_the_crowd(t);
	/* A thread that waits for a lock is one of the crowd, however briefly it runs. */
	return judge_streak(t, COUNT_LEASED_LIGHT,
			    is_light(used) && (step != STEP_PARK || t->wait.reason != WAIT_FUTEX),
			    SECOND, ENOUGH);
}

static enum counter judge_first_run(struct kthread *self, struct thread *t, enum step step)
{
	/* In a crowd, each new connection is alone for the few turns of its handshake. */
	bool in_crowd = LOAD(&policy.has_many_threads, relaxed);
	struct carrier *c = self->carrier;

	if (in_crowd && t->place.streak.reason == COUNT_LEASED_ALONE) {
		if (t->trace.departures > 1) /* it has had company in between */
			t->place.streak.length = 0;
		t->trace.departures = 0;
	}
	return judge_streak(t, COUNT_LEASED_ALONE,
			    waits_by_itself(t, step) && c && !carrier_has_work(c) &&
				    !carrier_has_batch(c),
			    MEMORY, in_crowd ? 8 : 2);
}

static enum counter find_reason(struct kthread *self, struct thread *t, enum step step,
				uint64_t ran, uint64_t used)
{
	enum policy mode = LOAD(&policy.mode, relaxed);
	enum counter reason = NO_REASON;
	uint8_t hint = t->place.hint;

	t->place.hint = HINT_NONE;
	if (mode != POLICY_AUTOMATIC)
		return mode == POLICY_KERNEL ? COUNT_LEASED_POLICY : NO_REASON;
	if (unlikely(LOAD(&probe_page, relaxed)) && is_newly_traced(clock_now()))
		return NO_REASON;
	if (chaos_strikes())
		return hog_is_chosen_by_chaos(t) ? NO_REASON : COUNT_LEASED_CHAOS;
	if (hint == HINT_POOL_CALLS)
		return COUNT_LEASED_CALLS;
	if (hint == HINT_MAIN)
		return COUNT_LEASED_MAIN;
	if (hint == HINT_LOOPS)
		return COUNT_LEASED_LOOPS;
	if (hint == HINT_COMPUTES && !LOAD(&policy.crowded, relaxed) &&
	    extend_streak(t, COUNT_LEASED_COMPUTES, clock_ticks(), SECOND) > 1)
		return COUNT_LEASED_COMPUTES;
	if (is_longer(ran, SUSPECT_RUN))
		reason = judge_long_run(self, t, step, ran, used);
	if (reason == NO_REASON && LOAD(&policy.congested, relaxed) && step != STEP_MOVE)
		return judge_in_congestion(t, step, used);
	if (reason == NO_REASON && hint == HINT_FIRST_RUN && !is_longer(ran, LONG_RUN))
		return judge_first_run(self, t, step);
	return reason;
}

static void begin_term(struct kthread *self, uint64_t now)
{
	self->lease.began_at = now;
	self->lease.cpu_at_first = cputime_of(self);
	self->lease.waits = self->lease.calls = self->lease.loops = 0;
	self->lease.emulated_at_first = kthread_emulated_calls(self);
	count_stalls(self);
}

static enum counter judge_term(struct kthread *self, uint64_t now)
{
	enum { WAITS_FOR_EACH = 4 };
	int64_t used = cputime_of(self) - self->lease.cpu_at_first;
	long waits = self->lease.waits, stalls = count_stalls(self);
	long emulated = emulated_calls_since(self, self->lease.emulated_at_first);
	bool crowded = LOAD(&policy.crowded, relaxed);

	/* It hands off far more often than it does anything that a lease helps with. */
	if (!is_light_reason(self->lease.reason) && used < emulated * HANDS_OFF / 2 &&
	    (stalls + self->lease.calls) * 4 * WAITS_FOR_EACH < emulated)
		return NO_REASON;
	bool is_quiet = waits && used < waits * STILL_LONG_RUN &&
			is_longer(now - self->lease.began_at, used + waits * LONG_LULL);

	if (is_light_reason(self->lease.reason) && is_quiet &&
	    (!crowded || is_light(clock_ticks_in(used / waits) * 2 / 3)))
		return self->lease.reason;
	if (self->lease.calls && (long)self->lease.calls * WAITS_FOR_EACH >= waits)
		return COUNT_LEASED_CALLS;
	if (emulated < self->lease.loops)
		return COUNT_LEASED_LOOPS;
	if (stalls < 0) /* then a thread that seldom waits, and yet uses little CPU time, stalls */
		stalls = !waits && is_longer(now - self->lease.began_at, 2 * used);
	if (stalls && stalls * WAITS_FOR_EACH >= waits)
		return COUNT_LEASED_STALLS;
	if (used >= waits * STILL_LONG_RUN && !crowded)
		return COUNT_LEASED_COMPUTES;
	/* It would soon be back, after waking the carriers a few times. */
	return is_quiet && self->lease.is_for_speed && !idle_any_awake() &&
			       LOAD(&lease_count, relaxed) < MOST_LIGHT ?
		       COUNT_LEASED_ALONE :
		       NO_REASON;
}

static bool is_for_locks(const struct kthread *self)
{
	return !self->lease.is_for_speed && self->tenant.has_robust_list;
}

/* Not every lease of the main thread's: it may have earned one as any thread does. */
static bool is_for_observers(const struct kthread *self)
{
	return self->lease.reason == COUNT_LEASED_MAIN;
}

/* A few events say little, and a review would cost more than they do. */
static bool is_term_over(struct kthread *self, uint64_t now)
{
	enum { ENOUGH_EVENTS = 16, CALLS_FOR_AN_EVENT = 16, BURST_OF_WAITS = 32 };

	if (is_for_locks(self))
		return self->lease.unpinned_waits > WAITS_WORTH_A_MOVE;
	if (is_for_observers(self) && self->lease.waits >= BURST_OF_WAITS)
		return true;
	uint32_t events =
		self->lease.waits + self->lease.calls +
		emulated_calls_since(self, self->lease.emulated_at_first) / CALLS_FOR_AN_EVENT;

	return is_longer(now - self->lease.began_at, events < ENOUGH_EVENTS ? SECOND : REVIEW_SPAN);
}

/* A term that ran out as a wait began is judged after that, and a pause outweighs all before it. */
static bool is_calm(const struct kthread *self, uint64_t now)
{
	return is_longer(now - self->lease.began_at, self->lease.waits * CALM_WAITS_APART) ||
	       is_longer(now - self->lease.waited_at, REVIEW_SPAN);
}

static bool lease_lasts(struct kthread *self, struct thread *t)
{
	enum policy mode = LOAD(&policy.mode, relaxed);
	uint64_t now = clock_ticks();

	if (mode != POLICY_AUTOMATIC)
		return mode == POLICY_KERNEL;
	if (LOAD(&self->lease.revoked, relaxed) || chaos_strikes() || hog_must_give_up_lease(t))
		return false;
	if (!is_term_over(self, now))
		return true;
	if (is_for_locks(self)) {
		t->place.streak.length = 0;
		return false;
	}
	if (self->lease.began_at) {
		enum counter reason = judge_term(self, now);

		if (reason == NO_REASON && t == main_thread && is_calm(self, now))
			reason = COUNT_LEASED_MAIN;
		if (reason == NO_REASON && is_light_reason(self->lease.reason))
			note_one_of_the_crowd(t); /* its lease was a mistake */
		if (reason == NO_REASON)
			return false;
		self->lease.reason = reason;
	}
	begin_term(self, now);
	return true;
}

static void call_for_review(void)
{
	if (LOAD(&policy.unwatched, seq_cst))
		STORE(&policy.unwatched, false, seq_cst);
	monitor_notify();
}

static void grant(struct kthread *self, struct thread *t, enum counter reason)
{
	unsigned leases = LOAD(&lease_count, relaxed);

	if (leases < most_leases() && lease_begin(self, t, reason)) {
		if (reason == COUNT_LEASED_COMPUTES || reason == COUNT_LEASED_STALLS)
			FETCH(add, &policy.shed, 1, relaxed);
		if (is_light_reason(reason))
			FETCH(add, &policy.light, 1, relaxed);
		if (reason == COUNT_LEASED_COMPUTES)
			FETCH(add, &policy.computing, 1, relaxed);
		call_for_review();
	} else if ((most_leases() || options.verbose || reason == COUNT_LEASED_POLICY) &&
		   !EXCHANGE(&policy.warned, true, relaxed)) {
		say("no more than %u threads can have kernel threads: the rest stay virtual",
		    leases);
	}
}

static void note_activity(struct kthread *self, const struct thread *t, bool waits)
{
	self->lease.waits += waits;
	if (waits && t == main_thread)
		self->lease.waited_at = clock_ticks();
	self->lease.unpinned_waits += waits && !LOAD(&self->tenant.pins, relaxed);
	if (unlikely(LOAD(&policy.unwatched, relaxed)) &&
	    EXCHANGE(&policy.unwatched, false, seq_cst))
		monitor_notify();
	STORE(&self->lease.activity, LOAD(&self->lease.activity, relaxed) + 1, relaxed);
}

static void place_leased(struct kthread *self, struct thread *t, enum step step)
{
	t->place.hint = HINT_NONE;
	note_activity(self, t, step == STEP_PARK || (step == STEP_YIELD && t != main_thread));
	if (self->lease.was_pinned && t->place.streak.reason == COUNT_PROMOTED_LOCK)
		t->place.streak.at = streak_time(); /* a wait in the lock is no pause */
	if (!t->place.stays_virtual && lease_lasts(self, t))
		return;
	bool computes = self->lease.reason == COUNT_LEASED_COMPUTES &&
			(step == STEP_PREEMPTED || !LOAD(&self->lease.revoked, relaxed));

	if (!lease_try_end(self, t)) {
		self->lease.unpinned_waits = 0;
		begin_term(self, clock_ticks());
	} else if (computes) {
		hog_follow_others(t);
	}
}

/* False if the thread has left the hogs, and is to be judged like any. */
static bool place_hog(struct kthread *self, struct thread *t, enum step step, uint64_t ran,
		      uint64_t used)
{
	bool has_other_needs = t->place.hint != HINT_AMONG_HOGS || promotion_of(t);
	bool stalls = !has_other_needs && is_longer(ran, LONG_RUN) &&
		      has_stalled(self, ran, used) && used < ran / 2;

	if (hog_stays(t, step, used, has_other_needs || stalls))
		return true;
	if (stalls) {
		t->place.hint = HINT_NONE;
		grant(self, t, COUNT_LEASED_STALLS);
	}
	return stalls;
}

void policy_place(struct kthread *self, struct thread *t, long step, uint64_t ran, uint64_t used)
{
	enum counter reason;

	if (unlikely(node_is_for_hogs(t->place.home)) && place_hog(self, t, step, ran, used))
		return;
	if (unlikely(runs_promoted()))
		promotion_review(self, t);
	if (lease_of(t)) {
		place_leased(self, t, step);
	} else if (promotion_of(t) || t->place.stays_virtual) {
		t->place.hint = HINT_NONE;
	} else if (t->place.hint == HINT_PIN) {
		t->place.hint = HINT_NONE;
		if (lease_begin(self, t, COUNT_PROMOTED_PROCESS))
			call_for_review();
	} else if ((reason = find_reason(self, t, step, ran, used)) != NO_REASON) {
		if (reason == COUNT_LEASED_COMPUTES && hog_does_without_lease(t))
			return;
		t->place.streak.length = 0;
		grant(self, t, reason);
	}
}

void policy_note_pool_call(struct thread *self, uint64_t began)
{
	enum { ENOUGH = 4 };

	if (LOAD(&policy.mode, relaxed) != POLICY_AUTOMATIC || self->place.stays_virtual ||
	    extend_streak(self, COUNT_LEASED_CALLS, began, POOL_CALLS_APART) < ENOUGH)
		return;
	self->place.hint = HINT_POOL_CALLS;
	thread_flag(self, ATTENTION_MOVE);
}

/* It serves many connections in each run already, so a carrier only adds a second epoll set. */
void policy_note_event_loop(struct thread *self)
{
	enum { ENOUGH = 16 };
	struct kthread *k = kthread_self();

	if (LOAD(&policy.mode, relaxed) != POLICY_AUTOMATIC || self->place.stays_virtual ||
	    promotion_of(self) || LOAD(&policy.has_many_threads, relaxed))
		return;
	if (lease_of(self)) {
		k->lease.loops++;
	} else if (emulated_calls_since(k, k->calls_at_switch)) {
		self->place.streak.length *= self->place.streak.reason != COUNT_LEASED_LOOPS;
	} else if (extend_streak(self, COUNT_LEASED_LOOPS, clock_ticks(), REVIEW_SPAN) >= ENOUGH) {
		self->place.hint = HINT_LOOPS;
		thread_flag(self, ATTENTION_MOVE);
	}
}

/* A thread that makes its own calls comes to no switch by itself. */
static void note_call(struct kthread *k, struct thread *self, bool waits)
{
	enum { CALLS_FOR_A_LOOK = 8 }; /* at the clock */

	note_activity(k, self, waits);
	if ((waits || k->lease.calls % CALLS_FOR_A_LOOK == 1) &&
	    LOAD(&policy.mode, relaxed) != POLICY_KERNEL && is_term_over(k, clock_ticks()))
		thread_flag(self, ATTENTION_MOVE);
}

void policy_note_own_call(struct thread *self)
{
	struct kthread *k = lease_of(self);

	if (!k)
		return;
	k->lease.calls++;
	note_call(k, self, false);
}

void policy_note_start(struct thread *self)
{
	if (lease_of(self))
		note_call(lease_of(self), self, true);
}

bool policy_pins_often(const struct thread *t)
{
	enum { ENOUGH = 3 };

	return t->place.streak.reason == COUNT_PROMOTED_LOCK && t->place.streak.length >= ENOUGH;
}

void policy_note_pin(struct thread *self)
{
	enum { MOVES = 2 };
	struct kthread *k = lease_of(self);

	/* It would have outstayed its last pin. */
	if (!k->lease.was_pinned && self->trace.departures > WAITS_WORTH_A_MOVE + MOVES)
		self->place.streak.length = 0;
	self->trace.departures = k->lease.unpinned_waits = 0;
	extend_streak(self, COUNT_PROMOTED_LOCK, clock_ticks(), MEMORY);
	if (policy_pins_often(self))
		STORE(&k->lease.revoked, false, relaxed);
	policy_note_own_call(self);
}

void policy_note_reaping(void)
{
	if (!LOAD(&lease_count, relaxed))
		return;
	FETCH(add, &policy.reapings, 1, relaxed);
	if (LOAD(&policy.unwatched, seq_cst))
		call_for_review();
}

void policy_note_own_wait(struct thread *self)
{
	struct kthread *k = lease_of(self);

	k->sleeps++;
	note_call(k, self, true);
}
