/* timer.c - a timer is a channel for one tick, and an alarm that sends it. */
#include "api/alarm.h"

/* Or a tiny period would keep the alarms' lock from everybody else. */
#define SHORTEST_GAP (10 * MICROSECOND)

struct weft_timer {
	struct mutex lock; /* between resets */
	struct alarm alarm;
	int64_t due, period; /* the alarm's, while that is set */
	weft_chan *ticks;
};

/* Later ticks keep the phase of the first. Those that are overdue already are left out. */
static int64_t tick(struct alarm *alarm)
{
	weft_timer *timer = CONTAINER_OF(alarm, weft_timer, alarm);
	int64_t soonest = clock_now() + SHORTEST_GAP;

	weft_chan_send(timer->ticks, NULL, WEFT_NO_WAIT);
	if (!timer->period)
		return NEVER;
	return time_add(soonest, timer->period - (soonest - timer->due) % timer->period);
}

int weft_timer_reset(weft_timer *timer, int64_t deadline, int64_t period)
{
	if (!timer || period < 0)
		return -EINVAL;
	mutex_lock(&timer->lock);
	alarm_cancel(&timer->alarm);
	weft_chan_recv(timer->ticks, NULL, WEFT_NO_WAIT);
	timer->due = MAX(deadline, 0);
	timer->period = period;
	if (deadline <= clock_now())
		deadline = tick(&timer->alarm);
	int error = deadline == NEVER ? 0 : alarm_set(&timer->alarm, deadline, tick);

	mutex_unlock(&timer->lock);
	return error;
}

int weft_timer_new(weft_timer **handle, int64_t deadline, int64_t period)
{
	if (!handle)
		return -EINVAL;
	weft_timer *timer = program_alloc(sizeof(*timer));

	*handle = NULL;
	if (!timer)
		return -ENOMEM;
	*timer = (weft_timer){ 0 };
	int error = weft_chan_new(&timer->ticks, 0, 1);

	if (error || (error = weft_timer_reset(timer, deadline, period)))
		weft_timer_free(timer);
	else
		*handle = timer;
	return error;
}

void weft_timer_free(weft_timer *timer)
{
	if (!timer)
		return;
	mutex_lock(&timer->lock); /* a reset that has ended the caller's wait may not be over */
	alarm_cancel(&timer->alarm);
	weft_chan_free(timer->ticks);
	program_free(timer);
}

int weft_timer_wait(weft_timer *timer, int64_t deadline)
{
	return timer ? weft_chan_recv(timer->ticks, NULL, deadline) : -EINVAL;
}

struct weft_case weft_case_timer(weft_timer *timer)
{
	return weft_case_recv(timer ? timer->ticks : NULL, NULL);
}
