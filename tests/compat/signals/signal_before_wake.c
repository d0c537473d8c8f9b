/* Another process sends a signal and then sets a shared flag. Once that has been seen, the thread
 * that Linux must choose has run its handler by the end of a yield, a sleep or a timeout; and the
 * main thread has by the time that another wakes it. */
#include "check.h"
#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { ROUNDS = 100 };
enum { BY_YIELD, BY_SLEEP, BY_TIMEOUT, WAYS };
static volatile sig_atomic_t signals;
static atomic_int *sent;
static int requests[2], word;

static void note(int sig)
{
	signals += sig == SIGINT;
}

static void await_signal_sent(void)
{
	int before = *sent;

	put(requests[1], 's');
	while (*sent == before)
		sched_yield();
}

static void *poll_flag(void *unused)
{
	const struct timespec instant = { 0, 1 };

	mask(SIG_UNBLOCK, SIGINT);
	for (int i = 0; i < WAYS * ROUNDS; i++) {
		await_signal_sent();
		if (i % WAYS == BY_YIELD)
			sched_yield();
		else if (i % WAYS == BY_SLEEP)
			clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &instant, NULL);
		else
			syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &instant);
		EQ(signals, *sent);
	}
	return unused;
}

static void *wake_main(void *unused)
{
	mask(SIG_BLOCK, SIGINT);
	await_signal_sent();
	while (!syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1))
		sched_yield();
	return unused;
}

int main(void)
{
	sent = mmap(NULL, sizeof(*sent), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	OK(pipe(requests));
	pid_t sender = OK(fork());

	if (!sender) {
		close(requests[1]);
		for (char byte; read(requests[0], &byte, 1) > 0; ++*sent)
			OK(kill(getppid(), SIGINT));
		_exit(0);
	}
	on_signal(SIGINT, note, SA_RESTART);
	mask(SIG_BLOCK, SIGINT);
	join(start(poll_flag, 0));
	poll_flag(NULL);
	for (int i = 0; i < ROUNDS; i++) {
		int before = signals;
		pthread_t waker = start(wake_main, 0);

		OK(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL));
		EQ(signals, before + 1);
		join(waker);
	}
	OK(close(requests[1]));
	EQ(reap(sender), 0);
}
