/* alarm.h - deadlines that no thread waits for: those of contexts and of coroutines. */
#pragma once

#include "api/program.h"

struct alarm {
	/* Runs under the alarms' lock, so it is over when alarm_cancel() returns. NULL until set.
	 */
	void (*ring)(struct alarm *alarm);
	size_t place; /* in the heap, from 1; 0 once it is out */
};

int alarm_set(struct alarm *alarm, int64_t deadline, void (*ring)(struct alarm *alarm));
void alarm_cancel(struct alarm *alarm);
