/* The first signal of a timer on the process's CPU time goes to the thread that computes, though
 * the main thread has been waiting for signals since before the timer was made. */
#include "check.h"
#include <sys/utsname.h>

static volatile pid_t taker;

static void take(int signal __attribute__((unused)))
{
	taker = gettid();
}

static void *compute(void *unused __attribute__((unused)))
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
	const struct itimerspec soon = { .it_value.tv_nsec = 50000000 };
	timer_t timer;

	sleep_ms(50); /* the main thread is mostly waiting by then */
	OK(timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer));
	OK(timer_settime(timer, 0, &soon, NULL));
	while (!taker)
		continue;
	EQ(taker, gettid());
	exit(0);
}

int main(void)
{
	struct utsname kernel;

	OK(uname(&kernel));
	if (strverscmp(kernel.release, "6.4") < 0) {
		puts("before Linux 6.4 the main thread gets these signals");
		return 77;
	}
	on_signal(SIGUSR1, take, 0);
	start(compute, 0);
	for (;;)
		pause();
}
