/* time.c - sleeping, and the clocks that measure a thread. */
#include <sys/resource.h>

#include "io/pool.h"
#include "sched/cputime.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/lease.h"
#include "sched/kernel/promote.h"
#include "sched/trace.h"
#include "syscall/call/timeout.h"
#include "syscall/time/calls.h"

enum { CLOCK_OF_THREAD = 4, CLOCK_KIND_MASK = 3, CLOCK_ID_SHIFT = 3 };
enum { CLOCK_USER_TIME = 1, CLOCK_OF_DESCRIPTOR = 3 }; /* kinds */

/* Long enough for an idle kernel thread to get as far as sleeping, where Linux adds the timer
 * slack. With less, a loop that backs off by sleeping would spin. */
#define SHORTEST_SLEEP (10 * MICROSECOND)

long (*sleep_ends)(struct thread *self);

static struct timespec *remainder_address(struct thread *self)
{
	if (self->call == SYS_nanosleep)
		return POINTER_ARG(self, 1);
	return ARG(self, 1) & TIMER_ABSTIME ? NULL : POINTER_ARG(self, 3);
}

static long keep_sleeping(struct thread *self)
{
	long over = wait_check(self);

	if (!over)
		return step_then(self, STEP_PARK, keep_sleeping);
	int64_t left = over == -EINTR ? self->wait.deadline - clock_read(self->wait.clock) : 0;
	struct timespec remainder = time_to_timespec(left);

	if (left <= 0)
		return sleep_ends(self);
	return remainder_address(self) && USER_WRITE(remainder_address(self), &remainder) ?
		       -EFAULT :
		       -EINTR;
}

/* For a thread that has a kernel thread to itself. A tracer would see no switch. */
static OUT_OF_LINE long sleep_unaided(struct thread *self)
{
	const struct timespec until = time_to_timespec(self->wait.deadline);
	const long args[6] = { self->wait.clock, TIMER_ABSTIME, (long)&until };
	bool has_slept = !trace_gates.for_switches && sys_may(SYS_clock_nanosleep, args) &&
			 !lease_wait_in_call(self, SYS_clock_nanosleep, args);

	return has_slept ? sleep_ends(self) : keep_sleeping(self);
}

static long sleep_on(struct thread *self, clockid_t clock, bool absolute, const void *request)
{
	if (unlikely(clock_lag())) /* only the kernel knows the time */
		return thread_call_blocking(self, call_fragile);
	int64_t time;
	long result = time_from_user(request, &time);

	if (result)
		return result;
	if (!absolute && clock == CLOCK_REALTIME) /* setting the clock does not affect a span */
		clock = CLOCK_MONOTONIC;
	if (!absolute)
		time = time_add(clock_read(clock), MAX(time, SHORTEST_SLEEP));
	wait_begin(self, WAIT_SLEEP, clock, time);
	return unlikely(thread_waits_unaided(self)) ? sleep_unaided(self) : keep_sleeping(self);
}

long call_nanosleep(struct thread *self)
{
	return sleep_on(self, CLOCK_MONOTONIC, false, POINTER_ARG(self, 0));
}

bool is_sleep_clock(clockid_t clock)
{
	return clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME || clock == CLOCK_BOOTTIME ||
	       clock == CLOCK_TAI;
}

pid_t measured_thread(struct thread *self, clockid_t clock)
{
	if (clock == CLOCK_THREAD_CPUTIME_ID)
		return LOAD(&self->id, relaxed);
	if (clock >= 0 || !(clock & CLOCK_OF_THREAD) ||
	    (clock & CLOCK_KIND_MASK) == CLOCK_OF_DESCRIPTOR)
		return 0;
	pid_t id = ~(clock >> CLOCK_ID_SHIFT);

	return id ? promoted_id_for(id) : LOAD(&self->id, relaxed);
}

bool counts_user_time(clockid_t clock)
{
	return clock < 0 && (clock & CLOCK_KIND_MASK) == CLOCK_USER_TIME;
}

clockid_t user_clock_of(pid_t kthread)
{
	return (clockid_t)(~(unsigned)kthread << CLOCK_ID_SHIFT) | CLOCK_OF_THREAD |
	       CLOCK_USER_TIME;
}

int64_t cpu_time_of(pid_t id)
{
	struct thread *t = thread_find_and_lock(id);

	if (!t)
		return -EINVAL;
	int64_t time = cputime_read(t);
	struct thread_extras *extras = LOAD(&t->extras, acquire);

	/* A thread that sees its timer overdue must have had the signal, however late the tick. */
	if (extras && extras->cpu_watch.due && time - extras->cpu_watch.due >= LONGEST_TICK)
		thread_flag(t, ATTENTION_CPU_TIMER);
	unlock(&t->lock);
	return time;
}

/* A thread's clock runs no faster than the wall's, so it is enough to look again when it may be
 * due. */
static long sleep_on_thread_clock(struct thread *self)
{
	pid_t id = measured_thread(self, INT_ARG(self, 0));
	int64_t until, now = cpu_time_of(id);
	long over = time_from_user(POINTER_ARG(self, 2), &until);

	if (over || now < 0 || id == LOAD(&self->id, relaxed))
		return over ? over : -EINVAL;
	if (!(ARG(self, 1) & TIMER_ABSTIME))
		until = time_add(now, until);
	while (now < until && over != -EINTR) {
		wait_begin(self, WAIT_SLEEP, CLOCK_MONOTONIC,
			   deadline_after(MAX(until - now, MILLISECOND)));
		over = wait_park(self);
		int64_t reading = cpu_time_of(id);

		now = MAX(now, reading); /* the clock of a thread that has ended stands still */
	}
	if (now >= until)
		return 0;
	struct timespec remainder = time_to_timespec(until - now);

	return remainder_address(self) && USER_WRITE(remainder_address(self), &remainder) ?
		       -EFAULT :
		       -EINTR;
}

long call_clock_nanosleep(struct thread *self)
{
	clockid_t clock = INT_ARG(self, 0);

	if (is_sleep_clock(clock))
		return sleep_on(self, clock, ARG(self, 1) & TIMER_ABSTIME, POINTER_ARG(self, 2));
	return thread_call_blocking(self, clock < 0 && measured_thread(self, clock) ?
						  sleep_on_thread_clock :
						  call_fragile);
}

long call_clock_gettime(struct thread *self)
{
	pid_t id = measured_thread(self, INT_ARG(self, 0));

	if (!id)
		return sys_with(self->call, self->context.args);
	int64_t time = cpu_time_of(id);
	struct timespec value = time_to_timespec(time);

	return time < 0 ? time : USER_WRITE(ARG(self, 1), &value);
}

long call_clock_getres(struct thread *self)
{
	pid_t id = measured_thread(self, INT_ARG(self, 0));

	if (id && !thread_find(id))
		return -EINVAL;
	return sys(SYS_clock_getres, id ? CLOCK_THREAD_CPUTIME_ID : ARG(self, 0), ARG(self, 1));
}

static void add_usage(struct usage_counts *total, const struct usage_counts *from,
		      const struct usage_counts *to)
{
	total->system_us += to->system_us - from->system_us;
	total->minor_faults += to->minor_faults - from->minor_faults;
	total->major_faults += to->major_faults - from->major_faults;
	total->blocks_in += to->blocks_in - from->blocks_in;
	total->blocks_out += to->blocks_out - from->blocks_out;
	total->waits += to->waits - from->waits;
	total->preemptions += to->preemptions - from->preemptions;
}

/* The kernel counts for the carrier. What it counted between two looks is the thread's if no other
 * thread ran there in between, so the totals are lower bounds. */
static void account_usage(struct thread_extras *extras, const struct rusage *carrier)
{
	const struct usage_counts now = {
		carrier->ru_stime.tv_sec * (SECOND / MICROSECOND) + carrier->ru_stime.tv_usec,
		carrier->ru_minflt,
		carrier->ru_majflt,
		carrier->ru_inblock,
		carrier->ru_oublock,
		carrier->ru_nvcsw,
		carrier->ru_nivcsw,
	};
	uint64_t run = runs_promoted() ? kthread_self()->promotion.began_at :
					 LOAD(&kthread_self()->switched_at, relaxed);

	if (run == extras->usage.switched_at)
		add_usage(&extras->usage.total, &extras->usage.last, &now);
	else
		extras->usage.total.waits++;
	extras->usage.last = now;
	extras->usage.switched_at = run;
}

static struct timeval to_timeval(int64_t microseconds)
{
	return (struct timeval){ microseconds / (SECOND / MICROSECOND),
				 microseconds % (SECOND / MICROSECOND) };
}

long call_getrusage(struct thread *self)
{
	if (INT_ARG(self, 0) != RUSAGE_THREAD)
		return call_directly(self);
	struct thread_extras *extras = thread_extras(self);
	struct rusage usage = { 0 };

	if (!extras)
		return -ENOMEM;
	sys(SYS_getrusage, RUSAGE_THREAD, &usage);
	account_usage(extras, &usage);

	struct usage_counts *total = &extras->usage.total;
	int64_t time = cpu_time_of(LOAD(&self->id, relaxed)) / MICROSECOND;

	/* Neither share may go back. */
	total->system_us = MIN(total->system_us, time - extras->usage.user_us);
	extras->usage.user_us = time - total->system_us;
	usage.ru_utime = to_timeval(extras->usage.user_us);
	usage.ru_stime = to_timeval(total->system_us);
	usage.ru_minflt = total->minor_faults;
	usage.ru_majflt = total->major_faults;
	usage.ru_inblock = total->blocks_in;
	usage.ru_oublock = total->blocks_out;
	usage.ru_nvcsw = total->waits;
	usage.ru_nivcsw = total->preemptions;
	return USER_WRITE(ARG(self, 1), &usage);
}
