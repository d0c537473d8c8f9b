/* A call that needs a single thread succeeds whatever timers the process has. They keep their ids,
 * settings and pending signals, also once there are threads again. */
#include "alone.h"
#include "skip.h"
#include <sys/personality.h>

enum { PENDING, DISTANT, IDLE, ON_CPU, ON_CPU_FOR_PROCESS, TO_ENDED, ON_ENDED, TIMERS };
enum { PERIOD_MS = 2, DISTANT_MS = 600000 };
static timer_t timers[TIMERS];

static void make(int which, clockid_t clock, pid_t target)
{
	struct sigevent event = { .sigev_notify = target ? SIGEV_THREAD_ID : SIGEV_SIGNAL,
				  .sigev_signo = SIGRTMIN + which,
				  .sigev_value.sival_int = which };

	event._sigev_un._tid = target;
	OK(timer_create(clock, &event, &timers[which]));
}

static int set(int which, long first_ms, long period_ms)
{
	const struct itimerspec setting = { { period_ms / 1000, period_ms % 1000 * 1000000 },
					    { first_ms / 1000, first_ms % 1000 * 1000000 } };

	return timer_settime(timers[which], 0, &setting, NULL);
}

static void expect_distant(int which)
{
	struct itimerspec setting;

	OK(timer_gettime(timers[which], &setting));
	CHECK(CHECK(setting.it_value.tv_sec, <, DISTANT_MS / 1000), >, DISTANT_MS / 2000);
	EQ(setting.it_interval.tv_sec, DISTANT_MS / 1000);
}

/* It computes meanwhile, for the timers that measure that. Returns the expiries. */
static int take(int which)
{
	const sigset_t set = mask(SIG_BLOCK, SIGRTMIN + which);
	siginfo_t info;

	while (sigtimedwait(&set, &info, &(struct timespec){ 0, 0 }) < 0)
		continue;
	EQ(info.si_code, SI_TIMER);
	EQ(info.si_int, which);
	return 1 + info.si_overrun;
}

static void *make_own(void *unused)
{
	make(TO_ENDED, CLOCK_MONOTONIC, gettid());
	make(ON_ENDED, CLOCK_THREAD_CPUTIME_ID, getpid());
	OK(set(TO_ENDED, DISTANT_MS, DISTANT_MS));
	OK(set(ON_ENDED, DISTANT_MS, DISTANT_MS));
	return unused;
}

static void *do_nothing(void *unused)
{
	return unused;
}

static long call_unshare(int flags)
{
	return unshare(flags);
}

static void check_all(void)
{
	expect_distant(DISTANT);
	expect_distant(TO_ENDED);
	FAILS(set(ON_ENDED, 1, 0), ESRCH);
	OK(set(IDLE, 1, 0));
	EQ(take(IDLE), 1);
	for (int round = 0; round < 3; round++) {
		take(PENDING);
		take(ON_CPU);
		take(ON_CPU_FOR_PROCESS);
	}
}

static void keep_timers(long as_on_old_kernel)
{
	if (as_on_old_kernel)
		need(personality(UNAME26) >= 0, "a personality");
	for (int which = 0; which < TIMERS; which++)
		mask(SIG_BLOCK, SIGRTMIN + which);
	join(start(make_own, 0));
	make(PENDING, CLOCK_MONOTONIC, gettid());
	make(DISTANT, CLOCK_REALTIME, gettid());
	make(IDLE, CLOCK_BOOTTIME, gettid());
	make(ON_CPU, CLOCK_THREAD_CPUTIME_ID, gettid());
	make(ON_CPU_FOR_PROCESS, CLOCK_THREAD_CPUTIME_ID, 0);
	OK(set(PENDING, PERIOD_MS, PERIOD_MS));
	OK(set(DISTANT, DISTANT_MS, DISTANT_MS));
	OK(set(ON_CPU, PERIOD_MS, PERIOD_MS));
	OK(set(ON_CPU_FOR_PROCESS, PERIOD_MS, PERIOD_MS));
	sleep_ms(10 * PERIOD_MS);
	prove_alone(call_unshare);
	CHECK(take(PENDING), >=, 10);
	check_all();
	join(start(do_nothing, 0));
	check_all();
	prove_alone(call_unshare);
	for (int which = 0; which < TIMERS; which++)
		OK(timer_delete(timers[which]));
}

int main(void)
{
	int failed = fails_apart("old kernel", keep_timers, 1);

	keep_timers(0);
	return failed;
}
