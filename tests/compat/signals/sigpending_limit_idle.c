/* At RLIMIT_SIGPENDING a process still sleeps without using the CPU, and gets no signal that nobody
 * sent. The count is per user, so any server can meet the limit through another's backlog. */
#include "check.h"
#include <stdatomic.h>
#include <sys/resource.h>

enum { NAP_MS = 400 };
static atomic_int strays;

static void stray(int sig)
{
	(void)sig, strays++;
}

static void *busy(void *arg)
{
	for (long began = now_ms(); now_ms() - began < 30;) {
	}
	return arg;
}

int main(void)
{
	mask(SIG_BLOCK, SIGRTMIN);
	on_signal(SIGURG, stray, SA_RESTART);
	join(start(busy, 0));
	OK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){ 0, 0 }));
	FAILS(sigqueue(getpid(), SIGRTMIN, (union sigval){ 0 }), EAGAIN);
	run_threads(cpus() + 2, busy);

	long cpu_before = clock_ms(CLOCK_PROCESS_CPUTIME_ID), wake_at = now_ms() + NAP_MS;
	while (now_ms() < wake_at)
		sleep_ms(20);
	long cpu_used = clock_ms(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
	if (strays)
		dprintf(2, "%d stray SIGURG\n", strays);
	CHECK(cpu_used, <, NAP_MS / 10);
	EQ(strays, 0);
}
