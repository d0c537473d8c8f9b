/* spread.c - a load that begins on one carrier reaches all 16, across the groups that they form.
 * Usage: spread queued|input. The threads yield, or pass bytes through sockets. */
#include "check.h"
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

enum { CARRIERS = 16, PAIRS = 128, PATIENCE_MS = 60000 };

static _Atomic uintptr_t seen[CARRIERS];

/* Under weft the GS base tells kernel threads apart. */
static void work(void)
{
	uintptr_t kthread;

	__asm__ volatile("rdgsbase %0" : "=r"(kthread));
	for (int i = 0; i < CARRIERS && seen[i] != kthread; i++) {
		uintptr_t known = 0;

		if (atomic_compare_exchange_strong(&seen[i], &known, kthread) || known == kthread)
			break;
	}
	for (volatile int i = 0; i < 5000; i++)
		continue;
}

static void *yield(void *unused)
{
	for (;; sched_yield())
		work();
	return unused;
}

static void *echo(void *fd)
{
	for (;; work())
		put((int)(long)fd, get((int)(long)fd));
	return NULL;
}

int main(int argc, char **argv)
{
	bool has_input = argc > 1 && !strcmp(argv[1], "input");
	long began = now_ms();

	for (int i = 0; i < PAIRS; i++) {
		int ends[2];

		OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
		put(ends[0], 'x');
		start(has_input ? echo : yield, ends[0]);
		start(has_input ? echo : yield, ends[1]);
	}
	while (!seen[CARRIERS - 1]) {
		CHECK(now_ms() - began, <, PATIENCE_MS);
		sleep_ms(10);
	}
	_exit(0);
}
