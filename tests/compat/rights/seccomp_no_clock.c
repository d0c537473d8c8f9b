/* Timed waits end, and not early, in a thread that can read no clock: it lacks the CPU's counter,
 * as all do on some machines, and its filter kills for the syscall. */
#include "filters.h"
#include <linux/futex.h>
#include <poll.h>

enum { SPAN_MS = 30 };
enum { SLEEP, FUTEX, POLL, FUTEX_UNTIL, WAYS };
static const struct timespec span = { 0, SPAN_MS * 1000000 };
static struct timespec until;
static pthread_barrier_t turn;

static void wait_by(int way)
{
	int word = 0;

	if (way == SLEEP)
		OK(nanosleep(&span, NULL));
	else if (way == FUTEX)
		FAILS(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &span), ETIMEDOUT);
	else if (way == POLL)
		EQ(poll(NULL, 0, SPAN_MS), 0);
	else
		FAILS(syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE | FUTEX_CLOCK_REALTIME, 0,
			      &until, NULL, FUTEX_BITSET_MATCH_ANY),
		      ETIMEDOUT);
}

static void *wait_in_each_way(void *unused)
{
	need(!prctl(PR_SET_TSC, PR_TSC_SIGSEGV), "PR_SET_TSC");
	filter_call(SYS_clock_gettime, SECCOMP_RET_KILL_PROCESS);
	for (int way = 0; way < WAYS; way++) {
		pthread_barrier_wait(&turn);
		wait_by(way);
		pthread_barrier_wait(&turn);
	}
	return unused;
}

int main(void)
{
	EQ(pthread_barrier_init(&turn, NULL, 2), 0);
	pthread_t waiter = start(wait_in_each_way, 0);

	for (int way = 0; way < WAYS; way++) {
		long due = clock_ms(CLOCK_REALTIME) + SPAN_MS;

		until = (struct timespec){ due / 1000, due % 1000 * 1000000 };
		pthread_barrier_wait(&turn);
		pthread_barrier_wait(&turn);
		CHECK(clock_ms(CLOCK_REALTIME), >=, due);
	}
	join(waiter);
}
