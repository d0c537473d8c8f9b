/* A periodic timer wakes nobody while its signal is pending, or once its thread has ended. It
 * still keeps its setting, counts its overruns, and goes on when the signal is gone. */
#include <sys/resource.h>

#include "check.h"

enum { THREADS = 20, PERIOD_NS = 1000000, IDLE_MS = 300 };

static timer_t make_ticker(clockid_t clock)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1 };
	timer_t timer;

	event._sigev_un._tid = gettid();
	OK(timer_create(clock, &event, &timer));
	OK(timer_settime(timer, 0, &(struct itimerspec){ { 0, PERIOD_NS }, { 0, PERIOD_NS } },
			 NULL));
	return timer;
}

static void *arm(void *stay)
{
	make_ticker(CLOCK_MONOTONIC);
	while (stay)
		pause();
	return NULL;
}

static long sleeps_so_far(void)
{
	struct rusage usage;

	OK(getrusage(RUSAGE_SELF, &usage));
	return usage.ru_nvcsw;
}

static void check_ticking(struct itimerspec setting)
{
	EQ(setting.it_interval.tv_nsec, PERIOD_NS);
	EQ(setting.it_value.tv_sec, 0);
	CHECK(setting.it_value.tv_nsec, >, 0);
	CHECK(setting.it_value.tv_nsec, <=, PERIOD_NS);
}

/* Returns the number of expiries that the signal stands for. */
static long take_tick(timer_t timer)
{
	sigset_t set;
	siginfo_t info;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	EQ(sigtimedwait(&set, &info, &(struct timespec){ 5, 0 }), SIGUSR1);
	EQ(timer_getoverrun(timer), info.si_overrun);
	return 1 + info.si_overrun;
}

static void *keeps_count(void *clock)
{
	long before = now_ms(), expiries = 0;
	timer_t timer = make_ticker((clockid_t)(long)clock);
	long after = now_ms();
	struct itimerspec setting;

	for (int round = 0; round < 3; round++) {
		sleep_ms(20);
		OK(timer_gettime(timer, &setting));
		check_ticking(setting);
		long least = now_ms() - after - 2;

		expiries += take_tick(timer);
		CHECK(expiries, >=, least);
		expiries += take_tick(timer);
		CHECK(expiries, <=, now_ms() - before + 1);
	}
	sleep_ms(20);
	signal(SIGUSR1, SIG_IGN); /* throws the pending one away */
	signal(SIGUSR1, SIG_DFL);
	take_tick(timer);
	take_tick(timer);
	sleep_ms(20);
	OK(timer_settime(timer, 0, &(struct itimerspec){ 0 }, &setting));
	check_ticking(setting);
	OK(timer_gettime(timer, &setting));
	EQ(setting.it_value.tv_nsec, 0);
	OK(timer_delete(timer));
	return NULL;
}

int main(void)
{
	mask(SIG_BLOCK, SIGUSR1);
	join(start(keeps_count, CLOCK_MONOTONIC));
	join(start(keeps_count, CLOCK_REALTIME));
	for (int i = 0; i < THREADS; i++)
		start(arm, i % 2);
	sleep_ms(200);
	long before = sleeps_so_far();

	sleep_ms(IDLE_MS);
	CHECK(sleeps_so_far() - before, <, IDLE_MS / 3);
}
