/* trace.h - what the scheduler records about switches and calls, and its USDT probes.
 *
 * Reading the clock at every wake would cost a third of a switch, so only a sample of the waits for
 * a carrier is timed, or all of them while a probe wants that. A thread's record is written by
 * whoever owns the thread: its carrier, or its waker until the thread is in a queue. */
#pragma once

#include "base/clock.h"
#include "base/trace_gates.h"
#include "sched/thread.h"

/* Why a thread left its carrier. Probes publish these numbers. */
enum trace_reason {
	REASON_NEW,
	REASON_YIELD,
	REASON_PREEMPTED,
	REASON_MOVE,
	REASON_EXIT,
	REASON_PARKED, /* plus its enum wait_reason */
};

_Static_assert(REASON_PARKED + WAIT_REASON_TOTAL == MAX_SWITCH_REASONS, "each has a counter");

extern volatile struct trace_gates trace_gates __attribute__((visibility("hidden")));

/* Takes the value of TRACE_MARK_VARIABLE, or NULL. */
void trace_import_mark(const char *value);
void trace_time_ready(struct kthread *self, struct thread *t);
void trace_report_run(struct kthread *k, struct thread *t, uint64_t now);
void trace_report_leave(struct kthread *k, struct thread *t, uint64_t now);
void trace_report_call(struct thread *t);
/* For a thread that had ATTENTION_TRACED, before it takes signals. */
void trace_report_result(struct thread *t);
/* After trace_ready(): the thread has been due since this time on the monotonic clock. */
void trace_backdate(struct thread *t, int64_t due);

/* The thread is about to enter a run queue. */
static inline void trace_ready(struct kthread *self, struct thread *t)
{
	if (unlikely(--self->sampler.countdown <= 0 || trace_gates.is_open[GATE_RUN]))
		trace_time_ready(self, t);
}

/* Before the thread is published or freed. */
static inline void trace_leave(struct kthread *k, struct thread *t, unsigned reason, uint64_t now)
{
	t->trace.left_at = now;
	t->trace.reason = reason;
	t->trace.departures++;
	if (unlikely(trace_gates.for_switches))
		trace_report_leave(k, t, now);
}

/* Before the thread is switched in. */
static inline void trace_run(struct kthread *k, struct thread *t, uint64_t now)
{
	counter_add(&k->switches[t->trace.reason], 1);
	if (unlikely(t->trace.ready_at | trace_gates.for_switches))
		trace_report_run(k, t, now);
}

/* Before the program's call is carried out. */
static inline void trace_call(struct thread *t)
{
	if (unlikely(trace_gates.for_calls))
		trace_report_call(t);
}

/* The calling thread is about to end, perhaps with its process. */
static inline void trace_exit(struct thread *self)
{
	if (unlikely(trace_gates.for_switches))
		trace_leave(kthread_self(), self, REASON_EXIT, clock_ticks());
}
