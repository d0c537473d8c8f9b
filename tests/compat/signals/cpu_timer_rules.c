/* Timers on a thread's CPU clock: whom they signal, their overruns and what they have left. */
#include "cpu_timer.h"
#include <semaphore.h>
#include <sys/signalfd.h>
#include <sys/uio.h>

/* Linux looks at these timers on a tick, which is at most 10 ms away. */
enum { TICKS_MS = 25, PERIOD_MS = 2 };

static sem_t may_end;

static long left_ns(timer_t timer)
{
	struct itimerspec setting;

	OK(timer_gettime(timer, &setting));
	return setting.it_value.tv_sec * 1000000000 + setting.it_value.tv_nsec;
}

static siginfo_t take(int signal)
{
	sigset_t set = mask(SIG_BLOCK, signal);
	siginfo_t info;

	EQ(sigwaitinfo(&set, &info), signal);
	EQ(info.si_code, SI_TIMER);
	return info;
}

static int is_pending(int signal)
{
	sigset_t set;

	OK(sigpending(&set));
	return sigismember(&set, signal);
}

static void sleep_does_not_count(void)
{
	timer_t timer = make_cpu_timer(SIGEV_THREAD_ID, SIGUSR1);

	set_timer(timer, 900, 0);
	sleep_ms(50);
	CHECK(left_ns(timer), >, 860L * MILLISECOND);
	CHECK(left_ns(timer), <, 900L * MILLISECOND);
	set_timer(timer, 0, 0);
	EQ(left_ns(timer), 0);
	OK(timer_delete(timer));
}

static void earlier_timer_comes_first(void)
{
	timer_t late = make_cpu_timer(SIGEV_THREAD_ID, SIGUSR2);
	timer_t early = make_cpu_timer(SIGEV_THREAD_ID, SIGUSR1);

	set_timer(late, 900, 0);
	set_timer(early, 1, 0);
	compute_ms(TICKS_MS);
	EQ(take(SIGUSR1).si_value.sival_int, 7);
	EQ(left_ns(early), 0);
	EQ(is_pending(SIGUSR2), 0);
	OK(timer_settime(late, TIMER_ABSTIME, &(struct itimerspec){ .it_value = { 0, 1 } }, NULL));
	take(SIGUSR2);
	OK(timer_delete(late));
	OK(timer_delete(early));
}

static int overruns_in_signalfd(int signal)
{
	sigset_t set = mask(SIG_BLOCK, signal);
	int fd = OK(signalfd(-1, &set, 0));
	struct signalfd_siginfo record;

	EQ(readv(fd, &(struct iovec){ &record, sizeof record }, 1), sizeof record);
	OK(close(fd));
	return record.ssi_overrun;
}

static void blocked_signal_counts_overruns(int notify, int signal, int by_signalfd)
{
	timer_t timer = make_cpu_timer(notify, signal);
	long began = clock_ms(CLOCK_THREAD_CPUTIME_ID);

	set_timer(timer, PERIOD_MS, PERIOD_MS);
	compute_ms(TICKS_MS);
	int overruns = by_signalfd ? overruns_in_signalfd(signal) : take(signal).si_overrun;

	EQ(timer_getoverrun(timer), overruns);
	CHECK(overruns, >=, TICKS_MS / PERIOD_MS - 1);
	CHECK(overruns, <=, (clock_ms(CLOCK_THREAD_CPUTIME_ID) - began) / PERIOD_MS);
	OK(timer_delete(timer));
}

static void silent_timer_runs_out(void)
{
	timer_t timer = make_cpu_timer(SIGEV_NONE, 0);

	set_timer(timer, 5, 0);
	compute_ms(5);
	CHECK(left_ns(timer), <=, 1);
	OK(timer_delete(timer));
}

static void *spin_until_told(void *id)
{
	*(_Atomic pid_t *)id = gettid();
	while (sem_trywait(&may_end))
		continue;
	return NULL;
}

static void watchdog_times_another_thread(void)
{
	const struct itimerspec soon = { .it_value = { 0, 10 * MILLISECOND } };
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1 };
	_Atomic pid_t id = 0;
	pthread_t watched = start(spin_until_told, (long)&id);
	clockid_t clock;
	timer_t timer;

	event._sigev_un._tid = gettid();
	EQ(pthread_getcpuclockid(watched, &clock), 0);
	OK(timer_create(clock, &event, &timer));
	OK(timer_settime(timer, 0, &soon, NULL));
	take(SIGUSR1);
	CHECK(clock_ms(clock), >=, 10);
	set_timer(timer, 900, 900);
	OK(sem_post(&may_end));
	join(watched);
	while (!tgkill(getpid(), id, 0))
		sleep_ms(1);
	FAILS(timer_settime(timer, 0, &soon, NULL), ESRCH);
	EQ(left_ns(timer), 0);
	OK(timer_delete(timer));
	FAILS(timer_create(clock, &event, &timer), EINVAL);
}

static void *check_all(void *unused)
{
	sleep_does_not_count();
	earlier_timer_comes_first();
	blocked_signal_counts_overruns(SIGEV_THREAD_ID, SIGRTMIN, 0);
	blocked_signal_counts_overruns(SIGEV_SIGNAL, SIGRTMIN + 1, 0);
	blocked_signal_counts_overruns(SIGEV_SIGNAL, SIGVTALRM, 0);
	blocked_signal_counts_overruns(SIGEV_THREAD_ID, SIGRTMIN + 2, 1);
	blocked_signal_counts_overruns(SIGEV_SIGNAL, SIGRTMIN + 3, 1);
	silent_timer_runs_out();
	watchdog_times_another_thread();
	return unused;
}

int main(void)
{
	sigset_t all;

	sigfillset(&all);
	EQ(pthread_sigmask(SIG_BLOCK, &all, NULL), 0);
	OK(sem_init(&may_end, 0, 0));
	join(start(check_all, 0));
}
