/* timeout.h - the forms in which calls take a timeout. A deadline is on CLOCK_MONOTONIC: NEVER
 * stands for no timeout, and 0 for one of zero. */
#pragma once

#include <sys/personality.h>
#include <sys/time.h>

#include "arch/user.h"
#include "base/clock.h"
#include "base/sys.h"

/* Returns 0, -EFAULT or -EINVAL. */
static inline long time_from_user(const struct timespec *address, int64_t *time)
{
	struct timespec value;

	if (USER_READ(&value, address))
		return -EFAULT;
	if (value.tv_sec < 0 || value.tv_nsec < 0 || value.tv_nsec >= SECOND)
		return -EINVAL;
	*time = time_from_timespec(value);
	return 0;
}

static inline int64_t deadline_after(int64_t span)
{
	return span && span != NEVER ? clock_after(span) : span;
}

static inline int64_t deadline_from_milliseconds(int span)
{
	return span < 0 ? NEVER : deadline_after(span * MILLISECOND);
}

static inline long deadline_from_timespec(const struct timespec *address, int64_t *deadline)
{
	int64_t span = NEVER;
	long result = address ? time_from_user(address, &span) : 0;

	*deadline = deadline_after(span);
	return result;
}

static inline long deadline_from_timeval(const struct timeval *address, int64_t *deadline)
{
	enum { MICROSECONDS = 1000000 };
	struct timeval value;

	*deadline = NEVER;
	if (!address)
		return 0;
	if (USER_READ(&value, address))
		return -EFAULT;
	struct timespec span = { time_add(value.tv_sec, value.tv_usec / MICROSECONDS),
				 value.tv_usec % MICROSECONDS * MICROSECOND };

	return deadline_from_timespec(&span, deadline);
}

static inline struct timespec deadline_remaining(int64_t deadline)
{
	int64_t left = deadline - clock_now();

	return time_to_timespec(MAX(left, 0));
}

/* What the program is told, which is never more than it asked for. */
static inline struct timespec deadline_unspent(int64_t deadline)
{
	return deadline_remaining(deadline - clock_lag());
}

/* Set for good once a thread may have the personality under which polls leave their timeouts be. */
PER_ACTIVATION __attribute__((weak)) _Atomic bool timeouts_may_stick;

static inline bool timeouts_stick(void)
{
	if (likely(!LOAD(&timeouts_may_stick, relaxed)))
		return false;
	long personality = sys(SYS_personality, UINT32_MAX);

	return personality > 0 && personality & STICKY_TIMEOUTS;
}

static inline void deadline_report_timespec(struct timespec *address, int64_t deadline)
{
	if (!address || !deadline)
		return;
	struct timespec left = deadline_unspent(deadline);

	USER_WRITE(address, &left);
}

static inline void deadline_report_timeval(struct timeval *address, int64_t deadline)
{
	if (!address || !deadline)
		return;
	struct timespec left = deadline_unspent(deadline);
	struct timeval coarse = { left.tv_sec, left.tv_nsec / MICROSECOND };

	USER_WRITE(address, &coarse);
}
