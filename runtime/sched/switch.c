#include "sched/switch.h"

#include "arch/probes.h"
#include "arch/vectors.h"
#include "sched/base/hooks.h"
#include "sched/cputime.h"
#include "sched/pick.h"
#include "sched/thrift.h"
#include "sched/trace.h"
#include "sched/wait.h"

PER_ACTIVATION _Atomic uint64_t sched_short_run CACHE_ALIGNED, sched_long_run;
PER_ACTIVATION_BUSY _Atomic unsigned lease_count;

static OUT_OF_LINE void save_wide_vectors(struct thread *t)
{
	thread_borrow_stack(t);
	vectors_store(thread_vector_area(t));
	t->context.saved_wide = true;
	vectors_reset();
}

static inline void save_vectors(struct thread *t)
{
	if (likely(vectors_fit_narrow(&t->context)))
		vectors_save_narrow(&t->context);
	else
		save_wide_vectors(t);
}

static OUT_OF_LINE void load_wide_vectors(struct thread *t)
{
	WEFT_CHECK(!vectors_restore(thread_vector_area(t)), "a thread's vector state is damaged");
	if (!t->run.in_fiber)
		thread_return_stack(t);
}

static inline void load_vectors(struct thread *t)
{
	if (likely(!t->context.saved_wide))
		vectors_load_narrow(&t->context);
	else
		load_wide_vectors(t);
}

void thread_save_vectors(struct thread *t)
{
	save_vectors(t);
}

void thread_inherit_vectors(struct thread *child)
{
	child->context.saved_wide = !vectors_fit_narrow(&child->context);
	if (child->context.saved_wide) {
		thread_borrow_stack(child);
		vectors_store(thread_vector_area(child));
	} else {
		vectors_save_narrow(&child->context);
	}
}

static inline long after_fiber(struct thread *t, long step)
{
	if (step == STEP_RETURN || step > STEP_EXITED) {
		t->run.in_fiber = false;
		thread_return_stack(t);
	}
	return step;
}

static long resume_fiber(struct thread *t)
{
	return after_fiber(t, arch_switch_stack(&t->run.kthread_sp, t->run.fiber_sp, 0));
}

OUT_OF_LINE long thread_call_blocking(struct thread *self, long (*call)(struct thread *))
{
	_Static_assert(!offsetof(struct thread, context), "`call` gets the context as its thread");
	thread_borrow_stack(self);
	self->run.in_fiber = true;
	return after_fiber(self,
			   arch_call_for_program(&self->run.kthread_sp, thread_stack_top(self),
						 (long (*)(void *))call, &self->context));
}

void thread_suspend(struct thread *self, enum step step)
{
	arch_switch_stack(&self->run.fiber_sp, self->run.kthread_sp,
			  step_then(self, step, resume_fiber));
}

long thread_finish(struct thread *self)
{
	struct kthread *k = kthread_self(), *own = LOAD(&self->place.own_kthread, relaxed);

	if (!vectors_fit_narrow(&self->context))
		vectors_reset();
	timer_cancel(&self->wait.timer);
	trace_exit(self);
	carrier_acquire(k);
	STORE(&k->current, NULL, relaxed);
	if (own)
		kthread_dismiss(own);
	if (unlikely(lease_of(self))) {
		/* The kernel tells a child, or a lock's waiters, when the kernel thread ends. */
		k->is_spent |=
			LOAD(&k->tenant.is_parent, relaxed) || LOAD(&k->tenant.pins, relaxed);
		lease_end(self);
	}
	if (self != main_thread) /* the main thread's record is never reused */
		thread_free(self);
	return STEP_EXITED;
}

/* After this another carrier may be running the thread. False if it was notified, and stays. */
static inline bool park(struct thread *t)
{
	uint8_t awake = THREAD_AWAKE;

	/* Hands the saved state to the waker, whose exchange pairs with this one. */
	if (likely(CAS(&t->state, &awake, THREAD_PARKED)))
		return true;
	EXCHANGE(&t->state, THREAD_AWAKE, seq_cst);
	return false;
}

/* Likewise, after any step on a carrier. */
static inline bool publish_on_carrier(struct kthread *k, struct thread *t, enum step step)
{
	if (likely(step == STEP_PARK))
		return park(t);
	if (unlikely(step == STEP_MOVE)) {
		thread_make_runnable(t, false);
	} else {
		trace_ready(k, t);
		pick_requeue(k->carrier, t,
			     step == STEP_PREEMPTED && t->place.hint != HINT_COMPUTES);
	}
	return true;
}

static bool publish(struct kthread *k, struct thread *t, enum step step)
{
	struct kthread *leased = lease_of(t);

	if (k->carrier && !leased)
		return publish_on_carrier(k, t, step);
	if (step == STEP_PARK && (leased == k || runs_promoted()))
		return park(t);
	/* One that has lost its carrier may have no timer, so it parks on the next. */
	if (step != STEP_PARK || !k->carrier || !park(t))
		thread_make_runnable(t, false);
	return true;
}

static inline unsigned reason_for(const struct thread *t, enum step step)
{
	_Static_assert(STEP_YIELD - STEP_PARK == REASON_YIELD &&
			       STEP_PREEMPTED - STEP_PARK == REASON_PREEMPTED &&
			       STEP_MOVE - STEP_PARK == REASON_MOVE,
		       "steps and reasons are in one order");
	return step == STEP_PARK ? REASON_PARKED + t->wait.reason : step - STEP_PARK;
}

static inline void switch_in(struct kthread *k, struct thread *t, uint64_t now)
{
	STORE(&k->switched_at, now, relaxed);
	k->calls_at_switch = kthread_emulated_calls(k);
	STORE(&t->run.kthread, k, relaxed);
	STORE(&k->current, t, relaxed);
	thread_unflag(t, ATTENTION_PREEMPT | ATTENTION_EVICT);
	/* An alert that misses both this and the thread's flags is repeated by the monitor, which
	 * watches only carriers. */
	if (likely(k->carrier))
		carrier_release(k);
	else
		atomic_thread_fence(memory_order_seq_cst);
	load_vectors(t);
	tls_write(t->context.tls);
	if (unlikely(t->task.has_rseq))
		rseq_attach(&thread_extras(t)->rseq);
}

/* The process's first hit of a probe makes that run last more than briefly. */
static inline bool may_be_probed(struct kthread *k, uint64_t now)
{
	return LOAD(&probe_page, relaxed) || probes_have_trapped() ||
	       (!probes_traps_show && now - LOAD(&k->switched_at, relaxed) > BRIEF_TICKS);
}

static OUT_OF_LINE bool must_keep_kthread(struct thread *t)
{
	if (runs_promoted())
		return false;
	probes_look();
	return probes_may_await(&t->context);
}

/* A lease ties the thread by itself, as long as it is not ended. */
static inline bool tie_if_probed(struct kthread *k, struct thread *t, uint64_t now, bool *stays)
{
	*stays = unlikely(may_be_probed(k, now)) && must_keep_kthread(t);
	if (likely(!lease_of(t)))
		return *stays && sched_hooks.tie(t);
	k->lease.tied = *stays;
	return false;
}

static inline void note_leaving(struct kthread *k, struct thread *t, enum step step, uint64_t now)
{
	if (unlikely(t->run.keeps_running) && k->carrier &&
	    now - k->carrier->woke_others_at < BRIEF_TICKS)
		t->run.keeps_running = false;
	trace_leave(k, t, reason_for(t, step), now);
	STORE(&k->current, NULL, release); /* tools read this, and then `left_at` */
}

static OUT_OF_LINE bool leave_slowly(struct kthread *k, struct thread *t, enum step step,
				     uint64_t now)
{
	bool stays, tied = tie_if_probed(k, t, now, &stays);
	struct carrier *c = carrier_acquire(k);
	uint64_t ran = now - LOAD(&k->switched_at, relaxed), used = cputime_charge(k, t, now);

	if (c)
		thrift_note_run(c, ran);
	if ((!c || t->place.hint || ran >= LOAD(&sched_long_run, relaxed)) && !stays)
		sched_hooks.place(k, t, step, ran, used);
	note_leaving(k, t, step, now);
	bool has_left = publish(k, t, step);

	if (tied && has_left)
		sched_hooks.await_tied(k);
	else if (tied)
		sched_hooks.untie(t);
	return has_left;
}

/* False if the thread was notified, and stays. */
static inline bool leave(struct kthread *k, struct thread *t, enum step step, uint64_t now)
{
	uint64_t ran = now - LOAD(&k->switched_at, relaxed);

	if (unlikely(ran >= LOAD(&sched_short_run, relaxed) || t->place.hint ||
		     LOAD(&probe_page, relaxed) || probes_have_trapped() || !carrier_acquire(k)))
		return leave_slowly(k, t, step, now);
	cputime_add(t, ran);
	note_leaving(k, t, step, now);
	return publish_on_carrier(k, t, step);
}

static inline struct thread *reschedule(struct thread *t, enum step step)
{
	struct kthread *k = kthread_self();

	if (likely(step != STEP_EXITED) && unlikely(t->task.has_rseq))
		rseq_detach(&thread_extras(t)->rseq);
	ASSERT_NO_LOCKS("a switch");
	/* The slow instructions of a switch overlap only in this order: reading the floating-point
	 * state, reading the clock, and last of all setting the TLS base. */
	if (likely(step != STEP_EXITED))
		save_vectors(t);
	uint64_t now = clock_ticks();

	if (likely(step != STEP_EXITED) && unlikely(!leave(k, t, step, now))) {
		switch_in(k, t, now);
		return t;
	}
	t = pick_next(k, &now);
	if (unlikely(t->run.tied_to))
		sched_hooks.untie(t);
	counters_add(&k->counters, COUNT_SWITCHES, 1);
	trace_run(k, t, now);
	switch_in(k, t, now);
	return t;
}

HOT_PATH OUT_OF_LINE struct context *sched_proceed(struct thread *t, long step)
{
	ASSERT_NO_LOCKS("the end of a call");
	while (step <= STEP_EXITED) {
		if (step == STEP_RETURN)
			return &t->context;
		t = reschedule(t, step);
		step = t->run.resume ? t->run.resume(t) : STEP_RETURN;
	}
	if (cancel_explains(t, step))
		step = -ECANCELED;
	if (unlikely(step <= -ERESTARTSYS && step >= -ERESTARTNOHAND)) {
		t->restart = -step;
		thread_flag(t, ATTENTION_SIGNAL);
		step = -EINTR;
	}
	t->context.result = step;
	return &t->context;
}

struct context *sched_run(struct thread *t)
{
	uint64_t now = clock_ticks();

	trace_run(kthread_self(), t, now);
	switch_in(kthread_self(), t, now);
	return sched_proceed(t, t->run.resume ? t->run.resume(t) : STEP_RETURN);
}

/* Most probed functions soon return. Tying the thread may start a kernel thread, during which the
 * kernel loses hits. */
static bool puts_off_preemption(struct thread *t)
{
	enum { MOST_DELAYS = 16 };

	if (t->run.preemption_delays++ < MOST_DELAYS && must_keep_kthread(t))
		return true;
	t->run.preemption_delays = 0;
	return false;
}

/* For a thread that was promoted inside a probed function, and has faulted. */
static bool must_visit(struct thread *t)
{
	struct kthread *k = kthread_self(), *host = k->promotion.left_behind;

	if (!host || k->fault.si_signo != SIGILL || !probes_begin_visit(&t->context, &host->cpu))
		return false;
	thread_unflag(t, ATTENTION_FAULT);
	k->promotion.left_behind = NULL;
	t->run.tied_to = host;
	return true;
}

struct context *sched_attend(struct context *context)
{
	struct thread *t = CONTAINER_OF(context, struct thread, context);

	if (unlikely(probes_end_visit(context)))
		thread_flag(t, ATTENTION_MOVE);
	else if (unlikely(thread_attention(t) & ATTENTION_FAULT) && must_visit(t))
		return sched_proceed(t, step_then(t, STEP_MOVE, NULL));
	if (thread_unflag(t, ATTENTION_TRACED))
		trace_report_result(t);
	if (thread_attention(t) & (ATTENTION_SIGNALS | ATTENTION_FAULT | ATTENTION_CPU_TIMER))
		sched_hooks.deliver_signals(t);
	if (thread_unflag(t, ATTENTION_MOVE)) {
		if (t == main_thread && t->place.hint <= HINT_FIRST_RUN)
			t->place.hint = HINT_MAIN;
		sched_hooks.settle_rseq(t);
		return sched_proceed(t, step_then(t, STEP_MOVE, NULL));
	}
	if (!thread_unflag(t, ATTENTION_PREEMPT | ATTENTION_EVICT) || puts_off_preemption(t))
		return context;
	count(COUNT_PREEMPTIONS);
	return sched_proceed(t, step_then(t, STEP_PREEMPTED, NULL));
}
