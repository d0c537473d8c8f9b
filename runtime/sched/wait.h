/* wait.h - the one way to wait and to wake.
 *
 * A wake is a permit: if the thread is not parked, its next park returns at once. Parks also return
 * for no reason, so a waiter publishes itself, then loops on its own condition. A timer is only
 * such a wake, and is left armed when the wait ends: the next wait mostly has a later deadline. */
#pragma once

#include "sched/base/hooks.h"
#include "sched/cancel.h"
#include "sched/switch.h"

void thread_wake(struct thread *t);
/* Puts it behind the threads that are runnable already, where thread_wake() runs it next. */
void thread_wake_in_turn(struct thread *t);
/* For an awake thread that is in no queue: a new one, or one that moves. */
void thread_make_runnable(struct thread *t, bool next);
/* Sets attention flags, and makes the thread see them soon wherever it is. */
void thread_alert(struct thread *t, uint8_t attention);
/* For a timer that is due. It may go into the caller's own wheel, if the wait is not over. */
void timer_wake_thread(struct timer *timer);

/* For a lock under which threads are woken. They become runnable only once it is free, since that
 * takes other locks and perhaps a syscall. */
#define lock_deferring_wakes(l) (wakes_defer(), lock(l))
#define unlock_and_wake(l) (unlock(l), wakes_resume())

void wakes_carry_out(struct kthread *self);

static inline void wakes_defer(void)
{
	kthread_self()->deferred_wakes.depth++;
}

static inline void wakes_resume(void)
{
	struct kthread *self = kthread_self();

	if (!--self->deferred_wakes.depth && self->deferred_wakes.first)
		wakes_carry_out(self);
}

/* Gives a thread that is not parked a permit. Safe in a signal handler. */
static inline void thread_forestall_park(struct thread *t)
{
	uint8_t awake = THREAD_AWAKE;

	CAS(&t->state, &awake, THREAD_NOTIFIED);
}

static inline void wait_begin(struct thread *self, enum wait_reason reason, clockid_t clock,
			      int64_t deadline)
{
	self->wait.reason = reason;
	self->wait.clock = clock;
	self->wait.deadline = deadline;
}

static inline bool thread_interrupted(struct thread *self)
{
	return unlikely(thread_attention(self) & ATTENTION_SIGNALS) &&
	       sched_hooks.interrupted(self);
}

/* Returns -ETIMEDOUT, or arms the timer and returns 0. */
long wait_check_deadline(struct thread *self);

/* Returns -EINTR or -ETIMEDOUT if the wait is over, or 0 if the thread may park. */
static inline long wait_check(struct thread *self)
{
	if (thread_interrupted(self) || thread_cancelled(self))
		return -EINTR;
	return self->wait.deadline == NEVER ? 0 : wait_check_deadline(self);
}

/* From a fiber: wait_check(), then one park. */
static inline long wait_park(struct thread *self)
{
	long over = wait_check(self);

	if (!over)
		thread_suspend(self, STEP_PARK);
	return over;
}

/* From a fiber: waits for a flag that is set with release, whatever signals come. */
void wait_for_flag(struct thread *self, enum wait_reason reason, _Atomic bool *flag);
/* Likewise, until so many nanoseconds have passed. */
void wait_for_span(struct thread *self, int64_t span);

/* A syscall on the carrier itself, under the monitor's eye. Only the thread's signals end it. */
long thread_syscall(struct thread *self, long number, const long args[6]);
/* Likewise, but if another signal ends it, the result is CALL_CUT: a timeout would start anew. */
long thread_syscall_once(struct thread *self, long number, const long args[6]);
enum { CALL_CUT = -EAGAIN - 4096 };
/* Likewise, but made exactly once, whatever signals are pending. */
long thread_syscall_to_end(long number, const long args[6]);

/* glibc has this word of its thread block in every wait. */
enum { CANCELLATION_WORD = 0x308 };

/* The memory that a thread touches as it resumes. After a wait, that has mostly left the caches and
 * the TLB, but all at once it costs little more than one miss. The addresses are taken beforehand.
 */
struct footprint {
	const struct kthread *kthread;
	const struct thread *thread;
	uintptr_t kthread_stack, stack, tls;
};

static inline struct footprint footprint_of(const struct kthread *k, const struct thread *t)
{
	return (struct footprint){ k, t, (uintptr_t)k->cpu.stack, t->context.sp, t->context.tls };
}

/* For a kernel thread that has slept for its own thread. A line of each page comes first. */
static inline __attribute__((always_inline)) void footprint_fetch(struct footprint f)
{
	enum { OUTER = 16, INNER = 8 }; /* lines of frames */
	const uintptr_t here = (uintptr_t)__builtin_frame_address(0);

	prefetch_lines((uintptr_t)f.thread, 0, 1);
	prefetch_lines(f.kthread_stack, 0, 1);
	prefetch_lines(f.stack, 0, 1);
	prefetch_lines((uintptr_t)f.kthread, 0, sizeof(*f.kthread) / CACHE_LINE);
	prefetch_lines((uintptr_t)f.thread, 1, sizeof(*f.thread) / CACHE_LINE);
	prefetch_lines(here, 0, OUTER);
	prefetch_lines(f.kthread_stack, -INNER, sizeof(struct kthread_caches) / CACHE_LINE);
	prefetch_lines(f.stack, -INNER, OUTER);
	prefetch_lines(f.tls, -4, 1);
	prefetch_lines(f.tls + CANCELLATION_WORD, -1, 1);
	prefetch_lines(here, -INNER, 0);
}
