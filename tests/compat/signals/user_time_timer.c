/* A timer on a thread's user time stands still while the thread is in the kernel. */
#include "cpu_timer.h"
#include <stdatomic.h>

enum { SPAN_MS = 30, BLOCK_BYTES = 16 << 20, KIND_MASK = 3, USER_TIME = 1 };
static char block[BLOCK_BYTES];
static atomic_int fired;

static void note(int sig __attribute__((unused)))
{
	fired = 1;
}

static void stay_in_kernel_ms(long span)
{
	int zeros = OK(open("/dev/zero", O_RDONLY));

	for (long until = clock_ms(CLOCK_THREAD_CPUTIME_ID) + span;
	     clock_ms(CLOCK_THREAD_CPUTIME_ID) < until;)
		OK(read(zeros, block, sizeof(block)));
	OK(close(zeros));
}

static void *check(void *notify)
{
	struct sigevent event = { .sigev_notify = (int)(long)notify, .sigev_signo = SIGUSR1 };
	int flags = event.sigev_notify == SIGEV_SIGNAL ? TIMER_ABSTIME : 0;
	clockid_t clock;
	timer_t timer;

	EQ(pthread_getcpuclockid(pthread_self(), &clock), 0);
	clock = (clock & ~KIND_MASK) | USER_TIME;
	event._sigev_un._tid = gettid();
	OK(timer_create(clock, &event, &timer));
	long expiry = SPAN_MS + (flags ? clock_ms(clock) : 0);

	fired = 0;
	OK(timer_settime(
		timer, flags,
		&(struct itimerspec){ { 0 }, { expiry / 1000, expiry % 1000 * MILLISECOND } },
		NULL));
	stay_in_kernel_ms(SPAN_MS * 4 / 3);
	EQ(fired, 0);
	while (!fired)
		continue;
	CHECK(clock_ms(clock), >=, expiry);
	OK(timer_delete(timer));
	return NULL;
}

int main(void)
{
	on_signal(SIGUSR1, note, 0);
	join(start(check, SIGEV_THREAD_ID));
	join(start(check, SIGEV_SIGNAL));
}
