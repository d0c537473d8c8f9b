/* Timers on the calling thread's CPU clock. */
#pragma once

#include "check.h"

enum { MILLISECOND = 1000000 };

static inline timer_t make_cpu_timer(int notify, int signal)
{
	struct sigevent event = { .sigev_notify = notify, .sigev_signo = signal };
	timer_t timer;

	event.sigev_value.sival_int = 7;
	event._sigev_un._tid = gettid();
	OK(timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer));
	return timer;
}

static inline void set_timer(timer_t timer, long first_ms, long period_ms)
{
	const struct itimerspec setting = { { 0, period_ms * MILLISECOND },
					    { 0, first_ms * MILLISECOND } };

	OK(timer_settime(timer, 0, &setting, NULL));
}

static inline void compute_ms(long span)
{
	for (long until = clock_ms(CLOCK_THREAD_CPUTIME_ID) + span + 1;
	     clock_ms(CLOCK_THREAD_CPUTIME_ID) < until;)
		continue;
}
