/* monitor.c - at each tick, what the monitor makes of a carrier whose holder has not switched:
 *
 *   runs the program, and nobody waits   -> left alone; its timers and I/O are seen to
 *   computes, and others wait            -> kicked, and so preempted
 *   is in a syscall, or gets no CPU time -> stuck: the carrier is handed off to a spare
 *   is stuck, and there is no spare      -> evicted from its call, which it repeats later
 *
 * The monitor itself is TICKING while any carrier is awake, and otherwise ASLEEP until
 * monitor_notify(). It says that it is asleep before its last look, so one side sees the other. */
#include "sched/kernel/monitor.h"

#include "sched/cputime.h"
#include "sched/idle.h"
#include "sched/kernel/killed.h"
#include "sched/kernel/policy.h"
#include "sched/kernel/roster.h"
#include "sched/kernel/supply.h"
#include "sched/pick.h"
#include "sched/steal.h"
#include "sched/wait.h"
#include "stack/stacks.h"

#define TICK (2 * MILLISECOND)
/* Stuck carriers come in crowds: the next thread often makes the same call. */
#define TICK_AFTER_HANDOFF (100 * MICROSECOND)
#define TICK_IN_CHAOS (20 * MICROSECOND)
#define MEMORY_HANDOFF_SPAN (20 * MILLISECOND)
#define TRIM_SPAN SECOND

/* A holder is taken to be stuck in a page fault if it ignores a kick for so many ticks, or gets no
 * CPU time for so many even though the machine is overloaded. */
enum { DEAF_TICKS = 25, STARVED_TICKS = 10 };
/* A thread that runs for so long leaves even if nobody waits, so that the monitor can sleep. */
enum { LONELY_TICKS = 4 };
/* Unless stalls have been frequent, one is more likely a moment without a CPU. */
enum { FIRST_STALL_TICKS = 3 };
#define CROWD_SPAN (100 * MILLISECOND)

struct start_request {
	struct start_request *next;
	struct thread *thread;
	struct kthread *kthread;
	void (*main)(struct kthread *);
	long result;
	_Atomic bool done;
};

static PER_ACTIVATION struct {
	struct kthread *kthread;
	struct start_request *_Atomic requests;
	_Atomic bool stopping;
	int64_t trim_at, memory_handoff_at, hurries_until;
} monitor CACHE_ALIGNED;

long monitor_start_kthread(struct kthread *k, void (*main)(struct kthread *))
{
	struct thread *self = thread_self();
	struct start_request request = { .thread = self, .kthread = k, .main = main };

	request.next = LOAD(&monitor.requests, relaxed);
	while (!CAS(&monitor.requests, &request.next, &request))
		continue;
	kthread_ring(monitor.kthread);
	wait_for_flag(self, WAIT_PROMOTION, &request.done);
	return request.result;
}

static void serve_requests(void)
{
	struct start_request *request = EXCHANGE(&monitor.requests, NULL, acquire), *next;

	for (; request; request = next) {
		struct thread *t = request->thread;

		next = request->next;
		request->result = kthread_start(request->kthread, request->main);
		STORE(&request->done, true, release);
		thread_wake(t);
	}
}

/* If no spare can be had, the threads take turns in their calls: slow, but not a deadlock. */
static void hand_off(struct carrier *c, struct kthread *stuck, struct thread *t)
{
	struct kthread *next = EXCHANGE(&c->successor, NULL, acquire);

	if (!next && !(next = supply_take(KTHREAD_CARRIER))) {
		if (!t)
			return;
		thread_flag(t, ATTENTION_EVICT | ATTENTION_PREEMPT);
		kthread_kick(stuck);
	} else if (carrier_seize(c, stuck)) {
		supply_pass_carrier(c, next);
		count(COUNT_HANDOFFS);
		killed_look_soon();
		/* When its call returns, the thread is to wait its turn in a queue. */
		if ((t = LOAD(&stuck->current, relaxed)))
			thread_flag(t, ATTENTION_PREEMPT);
		policy_note_handoff();
	} else {
		supply_give(next);
	}
}

/* When the holder of the address space's lock loses its CPU, every exiting thread's madvise looks
 * stuck, and so would each spare's. Such calls get a spare only now and then. */
static bool may_hand_off(const struct thread *t, int64_t now)
{
	const struct call_row *row = t->row;

	if (!row || row->kind != CALL_LOCKS_MEMORY)
		return true;
	if (now < monitor.memory_handoff_at)
		return false;
	monitor.memory_handoff_at = now + MEMORY_HANDOFF_SPAN;
	return true;
}

static unsigned count_switches(struct carrier *c, struct kthread *k)
{
	uint64_t total = LOAD(&k->counters.values[COUNT_SWITCHES], relaxed);
	unsigned more = k == c->seen.counted ? total - c->seen.switches : 0;

	c->seen.counted = k;
	c->seen.switches = total;
	return more;
}

/* Has the holder had a CPU for most of the time since the last look? */
static bool has_computed(struct carrier *c, struct kthread *k, int64_t now)
{
	int64_t cpu = cputime_of(k);
	bool computed = !cpu || /* a seccomp filter hides the clock */
			(c->seen.holder == k && 4 * (cpu - c->seen.cpu) >= 3 * (now - c->seen.at));

	c->seen.holder = k;
	c->seen.cpu = cpu;
	c->seen.at = now;
	return computed;
}

/* Has the holder, between threads, been in one access to the program's memory since the last look?
 */
static bool stays_exposed(struct carrier *c, struct kthread *k)
{
	uint32_t before = c->seen.exposures;

	c->seen.exposures = LOAD(&c->exposures, relaxed);
	return LOAD(&c->exposed_by, relaxed) == k && c->seen.exposures == before;
}

/* Returns true if the carrier's holder is stuck. In a hurry, threads get less time. */
static bool inspect(struct carrier *c, int64_t now, bool hurry)
{
	struct kthread *k = LOAD(&c->holder, relaxed);
	uint64_t switched_at = LOAD(&k->switched_at, relaxed);
	struct thread *t = LOAD(&k->current, relaxed);

	c->seen.stalls = t && switched_at == c->seen.switched_at ? c->seen.stalls + 1 : 0;
	c->seen.switched_at = switched_at;
	int64_t ran = t ? clock_ticks_to_ns(MAX((int64_t)(clock_ticks() - switched_at), 0)) : 0;
	bool computed = t && has_computed(c, k, now);

	policy_note_carrier(!LOAD((_Atomic bool *)&c->idle.asleep, relaxed),
			    carrier_has_work(c) || LOAD(&c->node->ready.length, relaxed), ran,
			    count_switches(c, k));
	if (options.chaos && t) {
		thread_flag(t, ATTENTION_PREEMPT);
		kthread_kick_politely(k);
	}
	if (stays_exposed(c, k)) {
		hand_off(c, k, NULL);
		return true;
	}
	/* Just after a hand-off, one look is enough to tell that the next thread is stuck too. */
	bool follows_stuck = now < c->seen.handed_off_at + TICK && !computed &&
			     ran >= TICK_AFTER_HANDOFF / 2 && policy_trusts_stalls(now);

	if (!t || (!c->seen.stalls && !follows_stuck))
		return false;
	wheel_advance(&c->timers, now, timer_wake_thread);
	if (LOAD(&c->batch, relaxed))
		sched_hooks.flush(c);
	if (!pick_others_wait(c))
		idle_poll_if_older(now, TICK, 1);
	uint8_t phase = LOAD(&k->phase, relaxed);
	bool deaf = c->seen.stalls > DEAF_TICKS && phase == PHASE_KICKED;

	if (deaf || thread_attention(t) & ATTENTION_SIGNALS) /* a debugger can swallow a kick */
		kthread_kick(k);
	steal_note_backlog(c, now);
	/* A preemption also rehomes a thread that runs for long on another node. */
	if (!pick_others_wait(c) && t->place.home == c->node &&
	    !(c->seen.stalls > LONELY_TICKS && policy_would_lease(t)))
		return false;
	/* A kick would do nothing for one that has no CPU, and restart a fault that it waits in. */
	unsigned patience = !policy_trusts_stalls(now)		     ? STARVED_TICKS :
			    now < c->seen.handed_off_at + CROWD_SPAN ? 0 :
								       FIRST_STALL_TICKS;
	bool stalled = phase == PHASE_FREE && !computed && c->seen.stalls >= patience;

	if (!deaf && ran < DEAF_TICKS * TICK && !computed && policy_spares_tracer(now))
		return false;
	if (deaf || ((stalled || phase == PHASE_IN_KERNEL) && may_hand_off(t, now))) {
		hand_off(c, k, t);
		c->seen.handed_off_at = now;
		return true;
	}
	if (ran >= (hurry ? TICK / 2 : TICK)) {
		thread_flag(t, ATTENTION_PREEMPT);
		if (computed && !kthread_kick_politely(k) && LOAD(&kicks_may_fail, relaxed))
			hand_off(c, k, t);
	}
	return false;
}

/* Returns how long to wait before the next look, or NEVER if there is nothing to watch. */
static int64_t look(int64_t now)
{
	if (policy_is_shedding())
		monitor.hurries_until = now + TICK;
	bool handed_off = false, active = false, hurry = now < monitor.hurries_until;

	for (unsigned i = 0; i < topology.carrier_count; i++) {
		uint64_t switched_at = carriers[i]->seen.switched_at;

		handed_off |= inspect(carriers[i], now, hurry) ||
			      now < carriers[i]->seen.handed_off_at + TICK / 4;
		active |= carriers[i]->seen.switched_at != switched_at;
	}
	if (options.chaos && active)
		return TICK_IN_CHAOS;
	if (handed_off || hurry)
		return TICK_AFTER_HANDOFF;
	return active ? TICK : NEVER;
}

static int64_t trim_when_due(int64_t now)
{
	if (!threads_worth_trimming())
		return NEVER;
	if (!monitor.trim_at)
		monitor.trim_at = now + TRIM_SPAN;
	if (now < monitor.trim_at)
		return monitor.trim_at;
	monitor.trim_at = 0;
	threads_trim();
	return NEVER;
}

static void watch(struct kthread *self)
{
	kthread_set_name("weft-monitor");
	while (!LOAD(&monitor.stopping, acquire)) {
		int64_t now = clock_now();

		serve_requests();
		int64_t span = look(now), trim_at = trim_when_due(now);
		int64_t stacks_at = stacks_trim(now);

		if (span == NEVER) {
			/* Either a carrier that gets up sees the flag, or this sees it awake. */
			STORE(&sleeping_monitor, self, seq_cst);
			if (idle_any_awake())
				span = TICK;
			stacks_at = stacks_trim(now); /* likewise for a stack given back just now */
		}
		if (span != NEVER)
			STORE(&sleeping_monitor, NULL, relaxed);
		int64_t housekeeping_at = MIN(trim_at, stacks_at),
			killed_at = killed_look(now, span != NEVER);

		housekeeping_at = MIN(housekeeping_at, policy_review(now, span != NEVER));
		kthread_sleep(self,
			      MIN(time_add(clock_now(), span), MIN(housekeeping_at, killed_at)));
	}
}

long monitor_start(void)
{
	monitor.kthread = kthread_new(KTHREAD_SERVICE);
	return monitor.kthread ? kthread_start(monitor.kthread, watch) : -ENOMEM;
}

pid_t monitor_tid(void)
{
	return LOAD(&monitor.kthread->tid, relaxed);
}

void monitor_stop(void)
{
	STORE(&monitor.stopping, true, release);
	if (monitor.kthread)
		kthread_ring(monitor.kthread);
}
