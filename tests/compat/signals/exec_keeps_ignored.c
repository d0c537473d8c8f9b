/* execve leaves ignored signals ignored while other threads run, and one that fails late harms none
 * of those threads. */
#include "check.h"
#include <stdatomic.h>
#include <sys/stat.h>

static const int signals[] = { SIGURG, SIGSYS, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP };
enum { SIGNALS = sizeof signals / sizeof *signals, FAILURES = 30, BYSTANDERS = 3 };
static atomic_long handled;

static void count(int sig)
{
	handled += sig == SIGUSR1;
}

/* The return from a handler is a call that always traps. */
static void *keep_trapping(void *arg)
{
	for (;;)
		OK(raise(SIGUSR1));
	return arg;
}

static void *nothing(void *arg)
{
	return arg;
}

/* The command line as the kernel got it, which may start with a loader. */
static char **own_command(void)
{
	static char text[4096], *arguments[16];
	long length = OK(read(OK(open("/proc/self/cmdline", O_RDONLY)), text, sizeof text));

	for (long at = 0, words = 0; at < length; at += (long)strlen(text + at) + 1)
		arguments[words++] = text + at;
	return arguments;
}

int main(void)
{
	if (getenv("AFTER_EXEC")) {
		for (int i = 0; i < SIGNALS; i++)
			EQ(signal(signals[i], SIG_DFL), SIG_IGN);
		return (int)join(start(nothing, 0));
	}
	char *junk = temp_name(), **command = own_command();

	OK(close(OK(mkstemp(junk))));
	OK(chmod(junk, 0700));
	on_signal(SIGUSR1, count, 0);
	for (int i = 0; i < BYSTANDERS; i++)
		start(keep_trapping, 0);
	for (int i = 0; i < SIGNALS; i++)
		on_signal(signals[i], SIG_IGN, 0);
	for (int i = 0; i < FAILURES; i++) {
		EQ(execv(junk, command), -1);
		for (long before = handled; handled == before;)
			usleep(100);
	}
	OK(unlink(junk));
	OK(setenv("AFTER_EXEC", "1", 1));
	OK(execv("/proc/self/exe", command));
}
