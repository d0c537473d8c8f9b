/* A thread's CPU clock and usage count its own work alone. Others can sleep on that clock, and it
 * can drive a timer. */
#include "check.h"
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

static atomic_int quit;
static __thread volatile sig_atomic_t expired;

static void handler(int sig)
{
	expired = sig;
}

static void *spinner(void *arg)
{
	while (!quit)
		continue;
	return arg;
}

static void *timed(void *arg)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1 };
	struct itimerspec at = { .it_value = { 0, 40000000 } };
	timer_t timer;

	while (clock_ms(CLOCK_THREAD_CPUTIME_ID) < 25)
		continue;
	event._sigev_un._tid = gettid();
	OK(timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer));
	OK(timer_settime(timer, TIMER_ABSTIME, &at, NULL));
	OK(timer_gettime(timer, &at));
	CHECK(at.it_value.tv_nsec, <=, 15000000);
	while (!expired)
		continue;
	CHECK(clock_ms(CLOCK_THREAD_CPUTIME_ID), >=, 30);
	return arg;
}

static long microseconds_of(const struct rusage *usage)
{
	return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000 +
	       usage->ru_utime.tv_usec + usage->ru_stime.tv_usec;
}

static void *newcomer(void *unused __attribute__((unused)))
{
	struct rusage usage;

	sleep_ms(20);
	OK(getrusage(RUSAGE_THREAD, &usage));
	return (void *)microseconds_of(&usage);
}

static void *accountant(void *arg)
{
	struct rusage before, after;

	OK(getrusage(RUSAGE_THREAD, &before));
	sleep_ms(200); /* while the spinner runs */
	OK(getrusage(RUSAGE_THREAD, &after));
	CHECK(after.ru_nvcsw, >, before.ru_nvcsw);
	CHECK(microseconds_of(&after) - microseconds_of(&before), <, 50000);
	while (after.ru_minflt == before.ru_minflt) {
		*(volatile char *)mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
		OK(getrusage(RUSAGE_THREAD, &after));
	}
	return arg;
}

int main(void)
{
	const struct timespec span = { 0, 20000000 };
	clockid_t clock;

	/* weft patches a call's site at an early use, at the caller's cost, which under an emulator
	 * can be half a second. It puts that off while another thread is patching. */
	for (int i = 0; i < 3; i++)
		join(start(newcomer, 0));
	pthread_t t = start(spinner, 0);

	EQ(pthread_getcpuclockid(t, &clock), 0);
	EQ(clock_nanosleep(clock, 0, &span, NULL), 0);
	CHECK(clock_ms(clock), >=, 20);
	join(start(accountant, 0));
	CHECK(join(start(newcomer, 0)), <, 15000);
	quit = 1;
	join(t);
	EQ(pthread_getcpuclockid(pthread_self(), &clock), 0);
	EQ(clock_nanosleep(clock, 0, &span, NULL), EINVAL);
	on_signal(SIGUSR1, handler, 0);
	join(start(timed, 0));
}
