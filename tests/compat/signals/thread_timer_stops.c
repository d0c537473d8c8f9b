/* Once a thread has stopped its own timer, no signal comes from that timer. */
#include "check.h"

enum { ROUNDS = 5000, LONGEST_MS = 1500, EXPIRY_NS = 20000 };
static volatile sig_atomic_t handled;

static void note(int sig)
{
	handled += sig == SIGUSR1;
}

static long now_ns(void)
{
	struct timespec now;

	OK(clock_gettime(CLOCK_MONOTONIC, &now));
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void spin(long ns)
{
	for (long until = now_ns() + ns; now_ns() < until;)
		continue;
}

static void *start_and_stop(void *arg)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1 };
	const struct itimerspec stopped = { { 0, 0 }, { 0, 0 } };
	timer_t timer;

	event._sigev_un._tid = gettid();
	OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
	for (long i = 0, began = now_ms(); i < ROUNDS && now_ms() - began < LONGEST_MS; i++) {
		const struct itimerspec soon = { { 0, i % 2 * 10 * EXPIRY_NS }, { 0, EXPIRY_NS } };

		OK(timer_settime(timer, 0, &soon, NULL));
		spin(EXPIRY_NS + i % 200 * 250); /* the stop meets every stage of the delivery */
		OK(timer_settime(timer, 0, &stopped, NULL));
		int at_stop = handled;

		usleep(50);
		EQ(handled, at_stop);
	}
	return arg;
}

int main(void)
{
	on_signal(SIGUSR1, note, SA_RESTART);
	join(start(start_and_stop, 0));
}
