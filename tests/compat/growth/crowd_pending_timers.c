/* Expiring, setting and deleting a timer cost the same however many others have a signal pending
 * for that thread. glibc aims every SIGEV_THREAD timer at one thread, and they can fall due
 * together. */
#include "steps.h"

enum { FEW = 100, MANY = 5000, TRIES = 50 };

static timer_t start_timer(int signal, long period_ns)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signal };
	timer_t timer;

	event._sigev_un._tid = gettid();
	OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
	OK(timer_settime(timer, 0, &(struct itimerspec){ { 0, period_ns }, { 0, 1 } }, NULL));
	return timer;
}

/* The signal that it takes is the oldest, and its own joins the end of the queue. */
static void use_one(long signal)
{
	timer_t timer = start_timer(signal, 0);
	sigset_t set = mask(SIG_BLOCK, signal);

	EQ(sigwaitinfo(&set, NULL), signal);
	OK(timer_settime(timer, 0, &(struct itimerspec){ .it_value = { 100, 0 } }, NULL));
	OK(timer_delete(timer));
}

static void ignore(long signal)
{
	on_signal(signal, SIG_IGN, 0);
}

static void leave_pending(int count)
{
	const sigset_t last = mask(SIG_BLOCK, SIGUSR1);

	for (int i = 0; i < count; i++)
		start_timer(SIGRTMIN, i % 2 * 1000000);
	sleep_ms(5); /* the periodic ones expire again, and then rest */
	start_timer(SIGUSR1, 0);
	EQ(sigwaitinfo(&last, NULL), SIGUSR1);
}

static void *compare(void *unused)
{
	mask(SIG_BLOCK, SIGRTMIN);
	leave_pending(FEW + TRIES);
	long use = fewest_steps(TRIES, use_one, SIGRTMIN);
	long ignoring = fewest_steps(TRIES, ignore, SIGUSR2);

	leave_pending(MANY);
	check_flat("a timer", use, fewest_steps(TRIES, use_one, SIGRTMIN));
	check_flat("ignoring another signal", ignoring, fewest_steps(TRIES, ignore, SIGUSR2));
	return unused;
}

int main(void)
{
	join(start(compare, 0));
}
