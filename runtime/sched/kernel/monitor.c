#include "sched/kernel/monitor.h"

#include "sched/idle.h"
#include "sched/pick.h"
#include "sched/stacks.h"
#include "sched/steal.h"
#include "sched/wait.h"

#define TICK (2 * MILLISECOND)
/* Stuck carriers come in crowds: the next thread often makes the same call. */
#define TICK_AFTER_HANDOFF (200 * MICROSECOND)
#define TICK_IN_CHAOS (20 * MICROSECOND)
#define TRIM_SPAN SECOND

/* A carrier that ignores a poke for this many ticks is taken to be stuck in a page fault. */
enum { DEAF_TICKS = 25 };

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
	_Atomic bool asleep, stopping;
	int64_t trim_at;
} monitor CACHE_ALIGNED;

void monitor_notify(void)
{
	if (LOAD(&monitor.asleep, seq_cst) && EXCHANGE(&monitor.asleep, false, relaxed))
		kthread_ring(monitor.kthread);
}

long monitor_start_kthread(struct thread *self, struct kthread *k, void (*main)(struct kthread *))
{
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

static void hand_off(struct carrier *c, struct thread *t)
{
	if (!LOAD(&c->stuck, relaxed)) {
		carrier_count_service(c, -1);
		STORE(&c->stuck, true, seq_cst);
		count(COUNT_HANDOFFS);
	}
	/* When the call returns, the carrier must pass through its chores to come back in service.
	 */
	thread_flag(t, ATTENTION_PREEMPT);
	carrier_shed_work(c);
}

/* Returns true if it handed the carrier's work off. */
static bool inspect(struct carrier *c, int64_t now)
{
	uint64_t switched_at = LOAD(&c->switched_at, relaxed);
	struct thread *t = LOAD(&c->kthread.current, relaxed);

	c->seen.stalls = t && switched_at == c->seen.switched_at ? c->seen.stalls + 1 : 0;
	c->seen.switched_at = switched_at;
	if (options.chaos && t) {
		thread_flag(t, ATTENTION_PREEMPT);
		kthread_poke_politely(&c->kthread);
	}
	if (!c->seen.stalls) {
		/* It was flagged just as its call returned, and may be asleep by now. */
		if (LOAD(&c->stuck, relaxed) && EXCHANGE(&c->stuck, false, relaxed))
			carrier_count_service(c, 1);
		return false;
	}
	wheel_advance(&c->timers, now, timer_wake_thread);
	sched_hooks.abandon_batch(c);
	if (!pick_others_wait(c))
		idle_poll_if_older(now, TICK, 1);
	/* A debugger can swallow a poke. */
	if (thread_attention(t) & ATTENTION_SIGNALS ||
	    (LOAD(&c->kthread.phase, relaxed) == PHASE_POKED && c->seen.stalls > DEAF_TICKS))
		kthread_poke(&c->kthread);
	steal_note_backlog(c, now);
	/* A preemption also rehomes a thread that runs for long on another node. */
	if (LOAD(&c->stuck, relaxed) ? !carrier_has_work(c) :
				       !pick_others_wait(c) && t->home == c->node)
		return false;
	uint8_t phase = LOAD(&c->kthread.phase, relaxed);

	if (phase == PHASE_IN_KERNEL || (phase == PHASE_POKED && c->seen.stalls > DEAF_TICKS)) {
		hand_off(c, t);
		return true;
	}
	if ((int64_t)(clock_ticks_to_ns(clock_ticks() - switched_at)) >= TICK) {
		thread_flag(t, ATTENTION_PREEMPT);
		kthread_poke_politely(&c->kthread);
	}
	return false;
}

/* If no spare can be had, the threads take turns in their calls: slow, but not a deadlock. */
static void replace(struct carrier *stuck)
{
	struct thread *t = LOAD(&stuck->kthread.current, relaxed);

	if (!carrier_add_spare(stuck->node) && t && pick_others_wait(stuck)) {
		thread_flag(t, ATTENTION_EVICT);
		kthread_poke(&stuck->kthread);
	}
}

/* Returns how long to wait before the next look, or NEVER if there is nothing to watch. */
static int64_t look(int64_t now)
{
	bool handed_off = false, active = false;

	for (unsigned i = 0; i < carrier_count(); i++) {
		struct carrier *c = carriers.all[i];

		active |= c->seen.switched_at != LOAD(&c->switched_at, relaxed);
		handed_off |= inspect(c, now);
		active |= LOAD(&c->stuck, relaxed);
		if (LOAD(&c->stuck, relaxed) &&
		    LOAD(&c->node->in_service, seq_cst) < c->node->carrier_count)
			replace(c);
	}
	if (options.chaos && active)
		return TICK_IN_CHAOS;
	if (handed_off)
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
			STORE(&monitor.asleep, true, seq_cst);
			if (idle_any_awake())
				span = TICK;
			stacks_at = stacks_trim(now); /* likewise for a stack given back just now */
		}
		if (span != NEVER)
			STORE(&monitor.asleep, false, relaxed);
		kthread_sleep(self, MIN(time_add(clock_now(), span), MIN(trim_at, stacks_at)));
	}
}

long monitor_start(void)
{
	monitor.kthread = kthread_new(KTHREAD_SERVICE, sizeof(struct kthread));
	return monitor.kthread ? kthread_start(monitor.kthread, watch) : -ENOMEM;
}

void monitor_stop(void)
{
	STORE(&monitor.stopping, true, release);
	if (monitor.kthread)
		kthread_ring(monitor.kthread);
}
