/* A timer aimed at a thread that has ended signals nobody, however many threads come later.
 * Profilers and watchdogs often leave a thread's timer behind when that thread exits. */
#include "check.h"
#include <stdatomic.h>

enum { THREADS = 70000 };

static atomic_int strays;
static pid_t first_id;

static void count_stray(int sig)
{
	strays += sig == SIGUSR1;
}

static void *leave_timer(void *unused)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1 };
	timer_t timer;
	mask(SIG_BLOCK, SIGUSR1);
	event._sigev_un._tid = first_id = gettid();
	OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
	OK(timer_settime(timer, 0, &(struct itimerspec){ { 0, 10000000 }, { 0, 10000000 } }, NULL));
	return unused;
}

/* Only a thread that has the old id needs to linger. */
static void *pass_by(void *unused)
{
	if (gettid() == first_id)
		sleep_ms(300);
	return unused;
}

int main(void)
{
	on_signal(SIGUSR1, count_stray, 0);
	join(start(leave_timer, 0));
	long until = now_ms() + 3000;
	for (int i = 0; i < THREADS && now_ms() < until; i++)
		join(start(pass_by, 0));
	EQ(strays, 0);
}
