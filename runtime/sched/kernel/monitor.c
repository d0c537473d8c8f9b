/* monitor.c - at each tick, what the monitor makes of a carrier whose holder has not switched:
 *
 *   runs the program, and nobody waits   -> left alone; its timers and I/O are seen to
 *   computes, and others wait            -> kicked, and so preempted
 *   is in a syscall, or gets no CPU time -> stuck: the carrier is handed off to a spare
 *   is stuck, and there is no spare      -> evicted from its call, which it repeats later
 *
 * The monitor itself is TICKING while a carrier needs that, DOZING between rarer looks while only
 * quiet nodes (sched/idle.h) get up for a moment, and otherwise ASLEEP. monitor_notify() ends the
 * last two. It says that it is in them before its last look, so one side sees the other. */
#include "sched/kernel/monitor.h"

#include "sched/cputime.h"
#include "sched/idle.h"
#include "sched/kernel/class.h"
#include "sched/kernel/policy.h"
#include "sched/kernel/roster.h"
#include "sched/kernel/staff.h"
#include "sched/kernel/supply.h"
#include "sched/pick.h"
#include "sched/poll_set.h"
#include "sched/steal.h"
#include "sched/wait.h"
#include "stack/stacks.h"

#define TICK MONITOR_TICK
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

static PER_ACTIVATION_BUSY struct {
	struct kthread *kthread;
	_Atomic bool stopping;
	int64_t trim_at, memory_handoff_at, hurries_until;
} monitor;

/* If no spare can be had, the threads take turns in their calls: slow, but not a deadlock. */
static void hand_off(struct carrier *c, struct kthread *stuck, struct thread *t)
{
	struct kthread *next = EXCHANGE(&c->successor, NULL, acquire);
	bool may_starve = c->node->is_guest && c->node->class;

	if (!next)
		next = (may_starve ? supply_take_idle : supply_take)(c->node->class,
								     KTHREAD_CARRIER);
	if (!next) {
		if ((may_starve && class_order_spare(c->node->class)) || !t)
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

/* What one look at a carrier has found. */
struct sighting {
	struct kthread *holder;
	struct thread *thread; /* or NULL */
	int64_t now, ran;
	bool computed;
};

/* An idle class says nothing about how another is loaded, and nor do hogs among themselves. */
static bool shows_load(struct node *node)
{
	const struct node *last = nodes[LOAD(&node_total, acquire) - 1];
	bool has_one_class = last->number - node_is_for_hogs(last) < first_class_nodes();

	return !node_is_for_hogs(node) && (has_one_class || LOAD(&node->idle.awake_count, relaxed));
}

static struct sighting sight(struct carrier *c, struct kthread *k, int64_t now)
{
	uint64_t switched_at = LOAD(&k->switched_at, relaxed);
	struct thread *t = LOAD(&k->current, relaxed);
	int64_t ran = t ? clock_ticks_to_ns(MAX((int64_t)(clock_ticks() - switched_at), 0)) : 0;

	c->seen.stalls = t && switched_at == c->seen.switched_at ? c->seen.stalls + 1 : 0;
	c->seen.switched_at = switched_at;
	if (shows_load(c->node))
		policy_note_carrier(!LOAD((_Atomic bool *)&c->idle.asleep, relaxed),
				    carrier_has_work(c) || LOAD(&c->node->ready.length, relaxed),
				    ran, count_switches(c, k));
	return (struct sighting){ k, t, now, ran, t && has_computed(c, k, now) };
}

/* What the holder would do between threads. Its batch waits for the preemption or the hand-off. */
static void do_housekeeping_for(struct carrier *c, int64_t now)
{
	wheel_advance(&c->timers, now, timer_wake_thread);
	if (!pick_others_wait(c))
		poll_set_poll_if_older(nodes[c->node->poll_set], now, TICK);
	steal_note_backlog(c, now);
}

/* A kick would do nothing for a holder that has no CPU, and restart a fault that it waits in. */
static bool is_blocked(const struct carrier *c, const struct sighting *seen, uint8_t phase)
{
	unsigned patience = !policy_trusts_stalls(seen->now)		   ? STARVED_TICKS :
			    seen->now < c->seen.handed_off_at + CROWD_SPAN ? 0 :
									     FIRST_STALL_TICKS;

	return phase == PHASE_IN_KERNEL ||
	       (phase == PHASE_FREE && !seen->computed && c->seen.stalls >= patience);
}

/* For a thread that has had the carrier since the last look. True if it is stuck. */
static bool end_long_run(struct carrier *c, const struct sighting *seen, bool hurry)
{
	struct kthread *k = seen->holder;
	struct thread *t = seen->thread;
	uint8_t phase = LOAD(&k->phase, relaxed);
	bool deaf = c->seen.stalls > DEAF_TICKS && phase == PHASE_KICKED;

	if (deaf || thread_attention(t) & ATTENTION_SIGNALS) /* a debugger can swallow a kick */
		kthread_kick(k);
	/* A preemption also rehomes a thread that runs for long on another node. */
	if (!pick_others_wait(c) && nodes_are_siblings(t->place.home, c->node) &&
	    LOAD(&c->duty, relaxed) == CARRIER_ON_DUTY &&
	    !(c->seen.stalls > LONELY_TICKS && policy_would_lease(t)))
		return false;
	if (!deaf && seen->ran < DEAF_TICKS * TICK && !seen->computed &&
	    policy_spares_tracer(seen->now))
		return false;
	if (deaf || (is_blocked(c, seen, phase) && may_hand_off(t, seen->now))) {
		hand_off(c, k, t);
		c->seen.handed_off_at = seen->now;
		return true;
	}
	if (seen->ran >= (hurry ? TICK / 2 : TICK)) {
		thread_flag(t, ATTENTION_PREEMPT);
		if (seen->computed && !kthread_kick_politely(k) && LOAD(&kicks_may_fail, relaxed))
			hand_off(c, k, t);
	}
	return false;
}

/* Returns true if the carrier's holder is stuck. In a hurry, threads get less time. */
static bool inspect(struct carrier *c, int64_t now, bool hurry)
{
	struct kthread *k = LOAD(&c->holder, relaxed);

	if (!k || (LOAD(&c->duty, relaxed) != CARRIER_ON_DUTY && !kthread_holds_carrier(k)))
		return false;
	const struct sighting seen = sight(c, k, now);
	const int64_t busy_since = LOAD(&c->idle.busy_since, relaxed);

	if (seen.ran >= TICK / 2 || (busy_since && now - busy_since >= TICK))
		idle_set_thrift(c->node, 0);
	if (options.chaos && seen.thread) {
		thread_flag(seen.thread, ATTENTION_PREEMPT);
		kthread_kick_politely(k);
	}
	if (stays_exposed(c, k)) {
		hand_off(c, k, NULL);
		return true;
	}
	/* Just after a hand-off, one look is enough to tell that the next thread is stuck too. */
	bool follows_stuck = now < c->seen.handed_off_at + TICK && !seen.computed &&
			     seen.ran >= TICK_AFTER_HANDOFF / 2 && policy_trusts_stalls(now);

	if (!seen.thread || (!c->seen.stalls && !follows_stuck))
		return false;
	do_housekeeping_for(c, now);
	return end_long_run(c, &seen, hurry);
}

/* Has any carrier just asked for that, or been up for long? */
static bool must_tick(int64_t now)
{
	FOR_EACH_NODE(node)
		FOR_EACH_CARRIER(c, node)
			if (now - LOAD(&c->idle.urged_at, seq_cst) < 2 * TICK ||
			    (!LOAD((_Atomic bool *)&c->idle.asleep, relaxed) &&
			     LOAD(&c->duty, relaxed) == CARRIER_ON_DUTY &&
			     now - LOAD(&c->idle.got_up_at, relaxed) >= TICK))
				return true;
	return false;
}

/* Returns how long to wait before the next look, or NEVER if there is nothing to watch. */
static int64_t look(int64_t now)
{
	if (policy_is_shedding())
		monitor.hurries_until = now + TICK;
	bool handed_off = false, active = false, hurry = now < monitor.hurries_until;

	FOR_EACH_NODE(node) {
		FOR_EACH_CARRIER(c, node) {
			uint64_t switched_at = c->seen.switched_at;

			handed_off |=
				inspect(c, now, hurry) || now < c->seen.handed_off_at + TICK / 4;
			active |= c->seen.switched_at != switched_at;
		}
	}
	if (options.chaos && active)
		return TICK_IN_CHAOS;
	if (handed_off || hurry)
		return TICK_AFTER_HANDOFF;
	return !active ? NEVER : must_tick(now) ? TICK : MONITOR_DOZE;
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

		staff_follow_machine(now);
		int64_t span = look(now), trim_at = trim_when_due(now);
		int64_t stacks_at = stacks_trim(now);

		if (span > TICK) {
			/* Either a carrier that gets up sees the flags, or this sees it awake. */
			STORE(&monitor_dozes, span != NEVER, seq_cst);
			STORE(&sleeping_monitor, self, seq_cst);
			if (idle_any_awake())
				span = must_tick(now) ? TICK : MONITOR_DOZE;
			stacks_at = stacks_trim(now); /* likewise for a stack given back just now */
		}
		if (span <= TICK)
			UPDATE(&sleeping_monitor, NULL);
		int64_t housekeeping_at = MIN(trim_at, stacks_at),
			killed_at = killed_look(now, span != NEVER);

		housekeeping_at = MIN(housekeeping_at, policy_review(now, span <= TICK));
		kthread_sleep(self,
			      MIN(time_add(clock_now(), span), MIN(housekeeping_at, killed_at)));
	}
}

long monitor_start(void)
{
	monitor.kthread = kthread_new(KTHREAD_SERVICE);
	STORE(&kthread_models[0], monitor.kthread, release);
	return monitor.kthread ? kthread_start(monitor.kthread, watch) : -ENOMEM;
}

void monitor_stop(void)
{
	STORE(&monitor.stopping, true, release);
	if (monitor.kthread)
		kthread_ring(monitor.kthread);
}
