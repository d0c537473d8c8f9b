/* A thread's CPU clock misses none of its work, however long it was kept off the CPU before. */
#include "check.h"
#include <sched.h>
#include <sys/prctl.h>

enum { MICROSECOND = 1000, MILLISECOND = 1000000, ROUNDS = 8 };

static long clock_ns(clockid_t clock)
{
	struct timespec t;

	OK(clock_gettime(clock, &t));
	return t.tv_sec * 1000 * MILLISECOND + t.tv_nsec;
}

/* Returns the part of that span for which it was surely on the CPU: the steps that were too short
 * for anybody else to have had a turn. */
static long compute(long span)
{
	long now = clock_ns(CLOCK_MONOTONIC), end = now + span, sure = 0;

	for (long before = now; now < end; before = now) {
		now = clock_ns(CLOCK_MONOTONIC);
		if (now - before < MICROSECOND)
			sure += now - before;
	}
	return sure;
}

static void *measure(void *arg)
{
	long worked = 0, counted = 0;

	for (int round = 0; round < ROUNDS; round++) {
		long end = clock_ns(CLOCK_MONOTONIC) + 3 * MILLISECOND;

		while (clock_ns(CLOCK_MONOTONIC) < end)
			sched_yield();
		counted -= clock_ns(CLOCK_THREAD_CPUTIME_ID);
		worked += compute(3 * MILLISECOND / 2);
		counted += clock_ns(CLOCK_THREAD_CPUTIME_ID);
	}
	CHECK(counted, >=, worked * 9 / 10);
	return arg;
}

int main(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(OK(sched_getcpu()), &one);
	OK(sched_setaffinity(0, sizeof(one), &one));
	pid_t rival = OK(fork());

	if (!rival) {
		OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
		for (;; sched_yield())
			compute(100 * MICROSECOND);
	}
	join(start(measure, 0));
	OK(kill(rival, SIGKILL));
	EQ(reap(rival), -SIGKILL);
}
