/* Threads that end with signals pending, an alternate stack, a timer, a child or a kernel thread
 * behind them leave no memory. */
#include <poll.h>
#include <spawn.h>

#include "usage.h"

enum { WARM_UP = 100, ROUNDS = 1000, POLLED = 40 };

static void *leave_signals(void *unused)
{
	static char alternate[SMALL_STACK];

	OK(sigaltstack(&(stack_t){ .ss_sp = alternate, .ss_size = sizeof(alternate) }, NULL));
	mask(SIG_BLOCK, SIGRTMIN);
	for (int i = 0; i < 20; i++)
		EQ(pthread_sigqueue(pthread_self(), SIGRTMIN, (union sigval){ i }), 0);
	return unused;
}

static void *leave_timer(void *timer)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN };

	event._sigev_un._tid = gettid();
	mask(SIG_BLOCK, SIGRTMIN);
	OK(timer_create(CLOCK_MONOTONIC, &event, timer));
	OK(timer_settime(*(timer_t *)timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 1 },
			 NULL));
	return NULL;
}

static void *poll_until_cancelled(void *fd)
{
	struct pollfd watches[POLLED];

	for (int i = 0; i < POLLED; i++)
		watches[i] = (struct pollfd){ .fd = (int)(long)fd, .events = POLLIN };
	poll(watches, POLLED, -1);
	return NULL;
}

static void *fail_to_spawn(void *unused)
{
	char *words[] = { "/nonexistent/program", NULL };
	pid_t child;

	EQ(posix_spawn(&child, words[0], NULL, NULL, words, NULL), ENOENT);
	return unused;
}

static void churn(int rounds)
{
	while (rounds--) {
		timer_t timer;
		int ends[2];

		OK(pipe(ends));
		pthread_t poller = start(poll_until_cancelled, ends[0]);

		join(start(leave_signals, 0));
		join(start(leave_timer, (long)&timer));
		OK(timer_delete(timer));
		if (rounds % 4 == 0)
			join(start(fail_to_spawn, 0));
		OK(close(ends[0]));
		EQ(pthread_cancel(poller), 0);
		join(poller);
		OK(close(ends[1]));
	}
}

int main(void)
{
	churn(WARM_UP);
	long before = status_kib("RssAnon:");

	churn(ROUNDS);
	CHECK(status_kib("RssAnon:") - before, <, 768);
}
