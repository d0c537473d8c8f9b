/* The kernel logs a "segfault at" line when a thread dies of a fault that has no handler.
 * Alerts watch for that line, and without a core file it is all that says where a crash was. */
#include "check.h"
#include <sys/prctl.h>
#include <sys/resource.h>

static void *crash(void *arg)
{
	return (void *)(long)*(volatile int *)arg;
}

/* Whether the kernel logged the crash of a child, in a second thread or in its only one. */
static int logged(int log, int threaded, long address)
{
	char want[40], line[2000];
	sprintf(want, "segfault at %lx ", address);
	OK(lseek(log, 0, SEEK_END));
	pid_t child = OK(fork());
	if (child == 0) {
		OK(prctl(PR_SET_NAME, "crasher"));
		OK(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }));
		_exit(threaded ? join(start(crash, address)) : (long)crash((void *)address));
	}
	EQ(reap(child), -SIGSEGV);
	for (ssize_t n; (n = read(log, line, sizeof line)) > 0;)
		if (memmem(line, n, want, strlen(want)))
			return CHECK(memmem(line, n, ";crasher[", strlen(";crasher[")) != NULL, ==,
				     1);
	return 0;
}

/* The kernel logs ten crashes in five seconds, of all processes together. */
static int logged_in_time(int log, int threaded, long address)
{
	for (long began = now_ms(); now_ms() - began < 20000; sleep_ms(250))
		if (logged(log, threaded, address))
			return 1;
	return 0;
}

int main(void)
{
	int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK);
	if (log < 0 || !logged_in_time(log, 0, 0x5a0))
		return puts("the kernel's log shows no crashes"), 77;
	EQ(logged_in_time(log, 1, 0x5b0), 1);
	join(start(crash, (long)&log)); /* the children leave no statistics */
}
