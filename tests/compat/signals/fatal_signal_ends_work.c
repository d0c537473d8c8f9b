/* Once kill has returned with a signal that ends the process, a thread that was asleep there serves
 * nothing more. A supervisor that kills a worker and then queues a job for the next one relies on
 * the old one not taking that job with it. */
#include "check.h"
#include <poll.h>
#include <sys/socket.h>

enum { ROUNDS = 600 };
static int jobs[2], ready[2];

static void *serve(void *arg)
{
	put(ready[1], 'r');
	get(jobs[0]);
	for (;;)
		pause();
	return arg;
}

/* Waits for the job to be announced, so that no read is under way when the signal comes. */
static void *poll_and_serve(void *arg)
{
	put(ready[1], 'r');
	EQ(poll(&(struct pollfd){ jobs[0], POLLIN, 0 }, 1, -1), 1);
	return serve(arg);
}

static void *nothing(void *arg)
{
	return arg;
}

int main(void)
{
	int lost = 0;
	char job;
	for (long i = 0, began = now_ms(); i < ROUNDS && now_ms() - began < 2200; i++) {
		OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, jobs));
		OK(pipe(ready));
		pid_t worker = OK(fork());
		if (worker == 0)
			_exit(join(start(poll_and_serve, 0)));
		get(ready[0]);
		sleep_ms(1);
		OK(kill(worker, SIGTERM));
		put(jobs[1], 'j');
		EQ(reap(worker), -SIGTERM);
		lost += recv(jobs[0], &job, 1, MSG_DONTWAIT) != 1;
		close(jobs[0]), close(jobs[1]), close(ready[0]), close(ready[1]);
	}
	EQ(lost, 0);
	join(start(nothing, 0)); /* the workers leave no statistics */
}
