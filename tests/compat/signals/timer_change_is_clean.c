/* Setting or deleting a thread's timer leaves the same behind wherever its last expiry has got to,
 * and a setting that is refused changes nothing. */
#include "check.h"

enum { LONGEST_MS = 1000, EXPIRY_NS = 20000 };
static const struct itimerspec soon = { { 0, 0 }, { 0, EXPIRY_NS } },
			       late = { { 0, 0 }, { 999, 0 } };

static timer_t make_timer(int sig)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = sig };
	timer_t timer;

	event._sigev_un._tid = gettid();
	OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
	return timer;
}

static int take(int sig)
{
	sigset_t set = mask(SIG_BLOCK, sig);

	return sigtimedwait(&set, NULL, &(struct timespec){ 0, 0 }) == sig;
}

static void expire(timer_t timer)
{
	sigset_t set;

	OK(timer_settime(timer, 0, &soon, NULL));
	do
		sleep_ms(1);
	while (OK(sigpending(&set)), !sigismember(&set, SIGUSR1));
}

static long now_ns(void)
{
	struct timespec now;

	OK(clock_gettime(CLOCK_MONOTONIC, &now));
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Over the rounds, what follows meets every stage of the delivery. */
static void nearly_expire(timer_t timer, long round)
{
	OK(timer_settime(timer, 0, &soon, NULL));
	for (long until = now_ns() + EXPIRY_NS + round % 200 * 250; now_ns() < until;)
		continue;
}

static void set_anew(timer_t timer)
{
	expire(timer);
	OK(timer_settime(timer, 0, &late, NULL));
	if (take(SIGUSR1)) /* before Linux 6.13 the signal stays */
		return;
	for (long round = 0, began = now_ms(); now_ms() - began < LONGEST_MS; round++) {
		nearly_expire(timer, round);
		OK(timer_settime(timer, 0, &late, NULL));
		EQ(take(SIGUSR1), 0);
	}
}

static void replace(void)
{
	for (long round = 0, began = now_ms(); now_ms() - began < LONGEST_MS; round++) {
		timer_t timer = make_timer(SIGUSR1);

		nearly_expire(timer, round);
		OK(timer_delete(timer));
		timer = make_timer(SIGUSR2);
		usleep(50);
		EQ(take(SIGUSR2), 0);
		OK(timer_delete(timer));
		take(SIGUSR1);
	}
}

static void *change(void *arg)
{
	const struct itimerspec invalid[] = { { { 0, 0 }, { 0, -1 } }, { { -1, 0 }, { 1, 0 } } };

	mask(SIG_BLOCK, SIGUSR1);
	mask(SIG_BLOCK, SIGUSR2);
	timer_t timer = make_timer(SIGUSR1);

	for (int i = 0; i < 2; i++) {
		expire(timer);
		FAILS(timer_settime(timer, 0, &invalid[i], NULL), EINVAL);
		EQ(take(SIGUSR1), 1);
	}
	set_anew(timer);
	replace();
	return arg;
}

int main(void)
{
	join(start(change, 0));
}
