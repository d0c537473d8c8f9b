/* A child made with CLONE_SIGHAND takes signals with the handlers that it shares, and either side
 * sees what the other sets. */
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "usage.h"

static _Alignas(16) char stack[SMALL_STACK];
static atomic_int taker, second_calls;
static int ends[2];

static void first(int signal)
{
	taker = is_blocked(signal) && !is_blocked(SIGHUP) ? getpid() : -1;
}

static void second(int signal)
{
	second_calls += signal == SIGUSR2;
}

static pid_t launch(int (*body)(void *), long argument)
{
	return OK(clone(body, stack + sizeof(stack), CLONE_VM | CLONE_SIGHAND | SIGCHLD,
			(void *)argument));
}

static int signal_self(void *signal)
{
	return kill(getpid(), (int)(long)signal);
}

static int read_until_interrupted(void *unused)
{
	char byte;

	return syscall(SYS_read, ends[0], &byte, 1) != -1 || unused;
}

static int set_handler(void *unused)
{
	on_signal(SIGUSR2, second, 0);
	return unused != NULL;
}

static int crash(void *nowhere)
{
	return *(volatile int *)nowhere;
}

static void check_interruption(void)
{
	int status;

	OK(pipe(ends));
	pid_t child = launch(read_until_interrupted, 0);

	do {
		sleep_ms(5);
		OK(kill(child, SIGUSR1));
	} while (!waitpid(child, &status, WNOHANG));
	EQ(status, 0);
}

int main(void)
{
	struct sigaction seen;

	set_soft_limit(0, RLIMIT_CORE, 0);
	join(start(do_nothing, 0));
	on_signal(SIGUSR1, first, 0);
	pid_t child = launch(signal_self, SIGUSR1);

	EQ(reap(child), 0);
	EQ(taker, child);
	EQ(reap(launch(signal_self, SIGURG)), 0);
	EQ(reap(launch(signal_self, SIGTERM)), -SIGTERM);
	EQ(reap(launch(signal_self, SIGPIPE)), -SIGPIPE);
	EQ(reap(launch(crash, 0)), -SIGSEGV);
	FAILS(syscall(SYS_nanosleep, 8, NULL), EFAULT);
	check_interruption();

	EQ(reap(launch(set_handler, 0)), 0);
	EQ(raise(SIGUSR2), 0);
	EQ(second_calls, 1);
	OK(sigaction(SIGUSR2, NULL, &seen));
	EQ(seen.sa_handler, second);
}
