/* time.c - sleeping, and the clocks that measure a thread. */
#include <sys/resource.h>

#include "sched/cputime.h"
#include "sched/ids.h"
#include "syscall/calls.h"
#include "syscall/timeout.h"

enum { CLOCK_OF_THREAD = 4, CLOCK_KIND_MASK = 3, CLOCK_OF_DESCRIPTOR = 3, CLOCK_ID_SHIFT = 3 };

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
	int64_t left = over == -EINTR ? self->deadline - clock_read(self->wait_clock) : 0;
	struct timespec remainder = time_to_timespec(left);

	if (left <= 0)
		return 0;
	return remainder_address(self) && USER_WRITE(remainder_address(self), &remainder) ?
		       -EFAULT :
		       -EINTR;
}

static long sleep_on(struct thread *self, clockid_t clock, bool absolute, const void *request)
{
	int64_t time;
	long result = time_from_user(request, &time);

	if (result)
		return result;
	if (!absolute && clock == CLOCK_REALTIME) /* setting the clock does not affect a span */
		clock = CLOCK_MONOTONIC;
	wait_begin(self, WAIT_SLEEP, clock, absolute ? time : time_add(clock_read(clock), time));
	/* Programs sleep for no time to let others run. */
	if (!absolute && time < MICROSECOND * 2)
		return step_then(self, STEP_YIELD, keep_sleeping);
	return keep_sleeping(self);
}

long call_nanosleep(struct thread *self)
{
	return sleep_on(self, CLOCK_MONOTONIC, false, POINTER_ARG(self, 0));
}

long call_clock_nanosleep(struct thread *self)
{
	clockid_t clock = INT_ARG(self, 0);

	if (clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME && clock != CLOCK_BOOTTIME &&
	    clock != CLOCK_TAI)
		return thread_call_blocking(self, call_on_pool);
	return sleep_on(self, clock, ARG(self, 1) & TIMER_ABSTIME, POINTER_ARG(self, 2));
}

/* The id of the thread that a clock measures, or 0 if it is some other clock. */
static pid_t measured_thread(struct thread *self, clockid_t clock)
{
	if (clock == CLOCK_THREAD_CPUTIME_ID)
		return LOAD(&self->id, relaxed);
	if (clock >= 0 || !(clock & CLOCK_OF_THREAD) ||
	    (clock & CLOCK_KIND_MASK) == CLOCK_OF_DESCRIPTOR)
		return 0;
	pid_t id = ~(clock >> CLOCK_ID_SHIFT);

	return id ? id : LOAD(&self->id, relaxed);
}

static int64_t cpu_time_of(pid_t id)
{
	struct thread *t = thread_find_locked(id);

	if (!t)
		return -EINVAL;
	int64_t time = cputime_read(t);

	unlock(&t->lock);
	return time;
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

long call_getrusage(struct thread *self)
{
	if (INT_ARG(self, 0) != RUSAGE_THREAD)
		return call_directly(self);
	int64_t time = cpu_time_of(LOAD(&self->id, relaxed));
	struct rusage of_process = { 0 };

	sys(SYS_getrusage, RUSAGE_THREAD, &of_process);

	struct rusage usage = {
		.ru_utime = { time / SECOND, time % SECOND / MICROSECOND },
		.ru_maxrss = of_process.ru_maxrss,
	};

	return USER_WRITE(ARG(self, 1), &usage);
}
