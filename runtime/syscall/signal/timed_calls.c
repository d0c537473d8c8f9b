/* timed_calls.c - calls that wait in the kernel for a span of time. A signal that is not the
 * thread's can end one, and making it again must not start that span anew. */
#include <linux/aio_abi.h>

#include "sched/kernel/keeper.h"
#include "syscall/call/timeout.h"
#include "syscall/signal/calls.h"
#include "syscall/signal/stops.h"
#include "syscall/signal/timers.h"

struct alarm {
	struct link link;
	struct thread *thread;
	int64_t at; /* NEVER once it has gone off */
};

/* Under timers_lock. */
static PER_ACTIVATION struct {
	struct list set;
	_Atomic int64_t earliest; /* 0 for none */
} alarms;

static void set_alarm(struct alarm *alarm)
{
	lock(&timers_lock);
	int64_t earliest = LOAD(&alarms.earliest, relaxed);
	bool is_first = !earliest || alarm->at < earliest;

	list_append(&alarms.set, &alarm->link);
	if (is_first)
		STORE(&alarms.earliest, alarm->at, seq_cst);
	unlock(&timers_lock);
	if (is_first)
		keeper_nudge();
}

/* True if it has gone off. */
static bool clear_alarm(struct alarm *alarm)
{
	lock(&timers_lock);
	list_remove(&alarms.set, &alarm->link);
	STORE(&alarm->thread->signals.watch, WATCH_NONE, relaxed);
	unlock(&timers_lock);
	return alarm->at == NEVER;
}

int64_t timed_calls_review(void)
{
	int64_t next = LOAD(&alarms.earliest, seq_cst), now = next ? clock_now() : 0;

	if (likely(!next) || now < next)
		return next ? next : NEVER;
	next = NEVER;
	lock_deferring_wakes(&timers_lock);
	LIST_FOR_EACH(alarm, &alarms.set, struct alarm, link) {
		if (alarm->at <= now) {
			alarm->at = NEVER;
			STORE(&alarm->thread->signals.watch, WATCH_NEWS, seq_cst);
			thread_alert(alarm->thread, ATTENTION_SIGNAL);
		}
		next = MIN(next, alarm->at);
	}
	STORE(&alarms.earliest, next == NEVER ? 0 : next, seq_cst);
	unlock_and_wake(&timers_lock);
	return next;
}

/* Data comes before a timeout, so the kernel has one look after the deadline. */
long timed_call_resume(struct thread *self, struct pool_call *call, uint32_t stops,
		       int64_t deadline, int64_t *began)
{
	for (int64_t grace = MILLISECOND; is_false_interruption(self, stops);) {
		*began = clock_now();
		struct alarm alarm = { .thread = self, .at = MAX(deadline, *began + grace) };

		set_alarm(&alarm);
		long result = pool_attempt(self, call);
		bool went_off = clear_alarm(&alarm);

		call->cut |= went_off;
		if (result == -ERESTARTNOINTR && (went_off || thread_interrupted(self)))
			grace *= 2;
		else if (result != -EINTR && result != CALL_CUT)
			return result;
		else if (*began >= deadline && is_false_interruption(self, stops))
			return CALL_OVERDUE;
	}
	return -EINTR;
}

/* A signal also makes io_getevents return fewer events than it is to wait for. If so, this sets the
 * arguments for the rest. */
static bool wants_more_events(const struct thread *self, long args[6], long events)
{
	if (self->call == SYS_semop || self->call == SYS_semtimedop || events <= 0 ||
	    events >= args[1])
		return false;
	args[1] -= events;
	args[2] -= events;
	args[3] += events * (long)sizeof(struct io_event);
	return true;
}

long timed_call_make(struct thread *self, const long given[6])
{
	long args[6], done = 0, result;
	long *timeout = &args[self->call == SYS_semtimedop ? 3 : 4];
	struct pool_call call = { .number = self->call, .args = args };
	int64_t deadline = NEVER;
	struct timespec left;

	memcpy(args, given, sizeof(args));
	if (self->call != SYS_semop) /* the kernel refuses a bad one */
		deadline_from_timespec((struct timespec *)*timeout, &deadline);
	/* The kernel itself starts io_pgetevents anew after a stop. */
	bool outlasts_stops = self->call == SYS_io_pgetevents;
	uint32_t stops = outlasts_stops ? 0 : stops_watch();

	for (bool resumed = false;; resumed = true) {
		result = pool_attempt(self, &call);
		bool is_short = wants_more_events(self, args, result);

		done += MAX(result, 0);
		if (result == CALL_CUT ||
		    (resumed && result == -ERESTARTNOINTR && thread_interrupted(self)))
			result = -EINTR;
		if ((is_short ? clock_now() >= deadline : result != -EINTR) ||
		    !is_false_interruption(self, outlasts_stops ? stops_so_far() : stops))
			return done ? done : result;
		if (deadline != NEVER) {
			left = deadline_remaining(deadline);
			*timeout = (long)&left;
		}
	}
}

long call_until_stopped(struct thread *self)
{
	return timed_call_make(self, self->context.args);
}
