/* A signal that was sent before its timer was stopped, or its handler removed, has been handled by
 * the time that call returns. */
#include "check.h"
#include <sys/time.h>

enum { ROUNDS = 300 };
static volatile sig_atomic_t stopped;

static void handler(int sig __attribute__((unused)))
{
	EQ(stopped, 0);
}

static void *nothing(void *arg)
{
	return arg;
}

static void race_with_timers(void)
{
	timer_t timer;

	OK(timer_create(CLOCK_MONOTONIC, NULL, &timer));
	for (int i = 0; i < ROUNDS; i++) {
		stopped = 0;
		if (i % 3 == 2)
			OK(timer_settime(timer, 0, &(struct itimerspec){ .it_value = { 0, 20000 } },
					 NULL));
		else
			ualarm(20, 0);
		for (volatile int spin = 0; spin < i * 200; spin++)
			continue;
		if (i % 3 == 0)
			alarm(0);
		else if (i % 3 == 1)
			ualarm(0, 0);
		else
			OK(timer_settime(timer, 0, &(struct itimerspec){ 0 }, NULL));
		stopped = 1;
		usleep(200);
	}
	stopped = 0;
}

int main(void)
{
	int go[2], sent[2];

	OK(pipe(go));
	OK(pipe(sent));
	pid_t child = OK(fork());

	for (int i = 0; !child && i < ROUNDS; i++) {
		get(go[0]);
		OK(kill(getppid(), SIGUSR1));
		put(sent[1], 0);
	}
	if (!child)
		return 0;
	join(start(nothing, 0));
	on_signal(SIGALRM, handler, SA_RESTART);
	race_with_timers();
	OK(fcntl(sent[0], F_SETFL, O_NONBLOCK));
	for (int i = 0; i < ROUNDS; i++) {
		char byte;

		on_signal(SIGUSR1, handler, SA_RESTART);
		put(go[1], 0);
		while (read(sent[0], &byte, 1) != 1)
			sched_yield();
		on_signal(SIGUSR1, SIG_DFL, 0);
	}
	EQ(reap(child), 0);
}
