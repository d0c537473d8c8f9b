#include "sched/wait.h"

#include "sched/idle.h"
#include "sched/pick.h"
#include "sched/trace.h"

#define SLOW_CALL_TICKS clock_ticks_in(50 * MICROSECOND)

static OUT_OF_LINE void enqueue_elsewhere(struct thread *t)
{
	/* Acquire pairs with the promotion, which has prepared the kernel thread. */
	struct kthread *own = LOAD(&t->place.own_kthread, acquire);

	if (lease_of(t) && own)
		lease_end(t);
	else if (lease_of(t))
		own = lease_of(t);
	if (own) {
		STORE(&own->tenant.runnable, t, release);
		kthread_ring(own);
	} else {
		idle_offer(t->place.home, t);
	}
}

static inline void enqueue(struct thread *t, bool next)
{
	struct kthread *self = kthread_self();
	bool runs_thread = LOAD(&self->current, relaxed);

	ASSERT_NO_LOCKS("a wake");
	if (unlikely(LOAD(&t->place.own_kthread, relaxed) || lease_of(t) ||
		     !(runs_thread ? carrier_acquire(self) : self->carrier))) {
		enqueue_elsewhere(t);
		return;
	}
	pick_enqueue(self->carrier, t, next);
	if (runs_thread)
		carrier_release(self);
}

void thread_make_runnable(struct thread *t, bool next)
{
	trace_ready(kthread_self(), t);
	enqueue(t, next);
}

/* True if the thread was parked: then the caller must make it runnable. */
static inline bool notify(struct thread *t)
{
	uint8_t state = LOAD(&t->state, relaxed);

	/* The exchange is needed even if the thread is notified already: it orders the waker's
	 * writes before the thread's next look at its condition. */
	do {
		if (unlikely(state == THREAD_FREE))
			return false;
	} while (!CAS(&t->state, &state, state == THREAD_PARKED ? THREAD_AWAKE : THREAD_NOTIFIED));
	return state == THREAD_PARKED;
}

static inline void wake(struct thread *t, bool next)
{
	struct kthread *self = kthread_self();

	if (!notify(t))
		return;
	if (!self->deferred_wakes.depth) {
		thread_make_runnable(t, next);
		return;
	}
	t->run.runs_next = next;
	t->run.next = NULL;
	*(self->deferred_wakes.first ? &self->deferred_wakes.last->run.next :
				       &self->deferred_wakes.first) = t;
	self->deferred_wakes.last = t;
}

void wakes_carry_out(struct kthread *self)
{
	for (struct thread *t; (t = self->deferred_wakes.first);) {
		self->deferred_wakes.first = t->run.next;
		thread_make_runnable(t, t->run.runs_next);
	}
}

void thread_wake(struct thread *t)
{
	wake(t, true);
}

void thread_wake_in_turn(struct thread *t)
{
	wake(t, false);
}

/* A timer left over from an earlier wait is not worth a switch to a cold thread. Whoever has taken
 * the thread out of its park owns it, and so can set the timer anew and park it again. */
static bool park_again(struct thread *t)
{
	uint8_t awake = THREAD_AWAKE;

	if (!carrier_self() || promotion_of(t) || lease_of(t) ||
	    (t->place.home != carrier_self()->node &&
	     (t->place.home->spans_machine || carrier_self()->node->spans_machine)) ||
	    (t->wait.clock != CLOCK_MONOTONIC && t->wait.clock != CLOCK_REALTIME))
		return false;
	/* The exchange fails if the thread was notified meanwhile, as in publish(). */
	return (t->wait.deadline == NEVER || !wait_check_deadline(t)) &&
	       CAS(&t->state, &awake, THREAD_PARKED);
}

void timer_wake_thread(struct timer *timer)
{
	struct thread *t = CONTAINER_OF(timer, struct thread, wait.timer);

	if (!notify(t) || park_again(t))
		return;
	trace_ready(kthread_self(), t);
	trace_backdate(t, timer->expiry);
	enqueue(t, false);
}

void thread_alert(struct thread *t, uint8_t attention)
{
	thread_flag(t, attention);
	if (t == thread_self()) {
		thread_forestall_park(t); /* it may have had its last look at the flags */
		return;
	}
	thread_wake_in_turn(t);

	struct kthread *k = thread_running_on(t);

	if (k)
		kthread_kick(k);
	else
		monitor_notify(); /* see switch_in() */
}

/* Only a carrier's holder adds to its wheel, since it must know how long it may sleep. */
static void arm_timer(struct thread *t, int64_t expiry)
{
	struct kthread *self = kthread_self();
	bool runs_thread = thread_self();

	timer_cancel(&t->wait.timer);
	if (unlikely(runs_thread && !carrier_acquire(self))) {
		self->tenant.wake_at = t->wait.timer.expiry = expiry;
		return;
	}
	wheel_add(&self->carrier->timers, &t->wait.timer, expiry);
	if (runs_thread)
		carrier_release(self);
}

OUT_OF_LINE long wait_check_deadline(struct thread *self)
{
	int64_t now = clock_read(self->wait.clock), expiry = self->wait.deadline;

	if (now >= self->wait.deadline)
		return -ETIMEDOUT;
	if (self->wait.clock != CLOCK_MONOTONIC)
		expiry = time_add(clock_now(), self->wait.deadline - now);
	/* If the timer fires just after this look, its wake makes the park return. */
	if (!LOAD(&self->wait.timer.wheel, acquire) || self->wait.timer.expiry > expiry)
		arm_timer(self, expiry);
	return 0;
}

void wait_for_flag(struct thread *self, enum wait_reason reason, _Atomic bool *flag)
{
	self->wait.reason = reason;
	while (!LOAD(flag, acquire))
		thread_suspend(self, STEP_PARK);
}

void wait_for_span(struct thread *self, int64_t span)
{
	wait_begin(self, WAIT_POOL, CLOCK_MONOTONIC, clock_now() + span);
	while (!wait_check_deadline(self))
		thread_suspend(self, STEP_PARK);
}

long thread_syscall_once(struct thread *self, long number, const long args[6])
{
	struct kthread *k = kthread_self();
	uint32_t signals_seen = LOAD(&k->signals_seen, relaxed);
	const uint64_t began = k->carrier && !k->stall_causes.mappings ? 0 : clock_ticks();
	const struct footprint footprint = footprint_of(k, self);

	if (!kthread_enter_kernel(k, number, args, number != self->call))
		return -ENOSYS;
	long result = arch_syscall_interruptible(number, args, &self->context.attention,
						 ATTENTION_SIGNALS | ATTENTION_EVICT);
	uint64_t took = began ? clock_ticks() - began : 0;

	if (took > BRIEF_TICKS)
		footprint_fetch(footprint);
	if (took > SLOW_CALL_TICKS && self->row->kind != CALL_LOCKS_MEMORY &&
	    !LOAD(&k->tenant.waits_since, relaxed))
		k->stall_causes.slow_call = true;
	kthread_leave_kernel(k);
	bool cut = result == -ERESTARTNOINTR || ((result == -EINTR || result == -ERESTARTSYS) &&
						 LOAD(&k->signals_seen, relaxed) != signals_seen);

	if (likely(!cut) || thread_interrupted(self))
		return result;
	k->cut_result = (int16_t)result;
	return CALL_CUT;
}

long thread_syscall(struct thread *self, long number, const long args[6])
{
	long result;

	while (unlikely((result = thread_syscall_once(self, number, args)) == CALL_CUT))
		if (thread_unflag(self, ATTENTION_EVICT))
			return -ERESTARTNOINTR; /* it is preempted on the way out, and calls again
						 */
	return result;
}

long thread_syscall_to_end(long number, const long args[6])
{
	struct kthread *k = kthread_self();

	if (!kthread_enter_kernel(k, number, args, !thread_self() || number != thread_self()->call))
		return -ENOSYS;
	long result = sys_with(number, args);

	kthread_leave_kernel(k);
	return result;
}
