/* alarm.h - deadlines that no thread waits for: those of contexts, timers and coroutines. */
#pragma once

#include "api/program.h"

struct alarm {
	_Atomic uint32_t place; /* in the heap, from 1; 0 unless it is set or has rung */
};

/* Runs under the alarms' lock, so it is over when alarm_cancel() returns. Returns when to ring
 * again, or NEVER. */
typedef int64_t alarm_function(struct alarm *alarm);

int alarm_set(struct alarm *alarm, int64_t deadline, alarm_function *ring);
void alarm_cancel(struct alarm *alarm);
/* For an alarm's function: one call to make next, outside the lock. */
void alarm_defer(void (*function)(void *), void *argument);
