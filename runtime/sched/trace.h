/* trace.h - what the scheduler records about switches, and its USDT probes (docs/tracing.md).
 *
 * Reading the clock at every wake would cost a third of a switch, so only a sample of the waits for
 * a carrier is timed, or all of them while a probe wants that. A thread's record is written by
 * whoever owns the thread: its carrier, or its waker until the thread is in a queue. */
#pragma once

#include "base/clock.h"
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

/* The kernel adds one to a probe's semaphore while a tracer is attached. They lie in one word, so
 * that a switch tests all of them at once. */
extern volatile union trace_semaphores {
	struct {
		uint16_t run, leave, stall, sample;
	};
	uint64_t any;
} trace_semaphores __attribute__((visibility("hidden")));

void trace_time_ready(struct kthread *self, struct thread *t);
void trace_report_run(struct kthread *k, struct thread *t, uint64_t now);
void trace_report_leave(struct kthread *k, struct thread *t, uint64_t now);
/* After trace_ready(): the thread has been due since this time on the monotonic clock. */
void trace_backdate(struct thread *t, int64_t due);

/* The thread is about to enter a run queue. */
static inline void trace_ready(struct kthread *self, struct thread *t)
{
	if (unlikely(--self->sampler.countdown <= 0 || trace_semaphores.run))
		trace_time_ready(self, t);
}

/* Before the thread is published or freed. */
static inline void trace_leave(struct kthread *k, struct thread *t, unsigned reason, uint64_t now)
{
	t->trace.left_at = now;
	t->trace.reason = reason;
	if (unlikely(trace_semaphores.any))
		trace_report_leave(k, t, now);
}

/* Before the thread is switched in. */
static inline void trace_run(struct kthread *k, struct thread *t, uint64_t now)
{
	counter_add(&k->switches[t->trace.reason], 1);
	if (unlikely(t->trace.ready_at | trace_semaphores.any))
		trace_report_run(k, t, now);
}
