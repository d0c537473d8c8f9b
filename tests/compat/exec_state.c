/* A forked child keeps its thread's alternate stack. exec hands on the thread's mask, its queued
 * signals in order, and ignored signals; one that fails changes nothing. */
#include "check.h"

enum { QUEUED = 5 };

static void *nothing(void *arg)
{
	return arg;
}

static void take_queued(void)
{
	sigset_t set = mask(SIG_BLOCK, SIGRTMIN);
	siginfo_t info;

	for (int i = 0; i < QUEUED; i++) {
		EQ(sigtimedwait(&set, &info, &(struct timespec){ 0, 0 }), SIGRTMIN);
		EQ(info.si_value.sival_int, i);
	}
}

static void queue_and_exec(const char *path, char **arguments)
{
	for (int i = 0; i < QUEUED; i++)
		EQ(pthread_sigqueue(pthread_self(), SIGRTMIN, (union sigval){ .sival_int = i }), 0);
	FAILS(execv(path, arguments), ENOTDIR);
}

/* The command line as the kernel got it, which may start with a loader. */
static char **own_command(void)
{
	static char text[4096], *arguments[16];
	long length = OK(read(OK(open("/proc/self/cmdline", O_RDONLY)), text, sizeof text));

	for (long at = 0, count = 0; at < length; at += (long)strlen(text + at) + 1)
		arguments[count++] = text + at;
	return arguments;
}

static void *forker(void *arg)
{
	stack_t own = { .ss_sp = malloc(65536), .ss_size = 65536 }, seen;
	char **command = own_command();

	OK(sigaltstack(&own, NULL));
	mask(SIG_BLOCK, SIGRTMIN);
	queue_and_exec("/dev/null/absent", command);
	take_queued();
	pid_t child = OK(fork());

	if (child == 0) {
		OK(sigaltstack(NULL, &seen));
		EQ(seen.ss_sp, own.ss_sp);
		EQ(seen.ss_flags, 0);
		pthread_t t = start(nothing, 0);

		join(t);
		on_signal(SIGSYS, SIG_IGN, 0);
		on_signal(SIGURG, SIG_IGN, 0);
		OK(setenv("AFTER_EXEC", "1", 1));
		queue_and_exec("/proc/self/exe", command);
	}
	EQ(reap(child), 9);
	return arg;
}

int main(void)
{
	if (!getenv("AFTER_EXEC"))
		return (int)join(start(forker, 0));
	EQ(is_blocked(SIGRTMIN), 1);
	EQ(signal(SIGSYS, SIG_DFL), SIG_IGN);
	EQ(signal(SIGURG, SIG_DFL), SIG_IGN);
	take_queued();
	return 9;
}
