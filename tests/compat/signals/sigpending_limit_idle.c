/* At RLIMIT_SIGPENDING a process still sleeps without using the CPU, and gets no signal that nobody
 * sent. The count is per user, so any server can meet the limit through another's backlog. */
#include "check.h"
#include <glob.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum { NAPS = 20, NAP_MS = 20, QUIET_LOOKS = 10, MOST_LOOKS = 500, LONG_WAIT_MS = 600000 };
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

/* How often the parent's kernel threads have gone to sleep, or -1 if one is awake. */
static long parents_sleeps(void)
{
	char pattern[64], line[256];
	long total = 0, sleeps;
	size_t asleep = 0;
	glob_t tasks;

	snprintf(pattern, sizeof pattern, "/proc/%d/task/*/status", getppid());
	EQ(glob(pattern, 0, NULL, &tasks), 0);
	for (size_t i = 0; i < tasks.gl_pathc; i++) {
		FILE *status = fopen(tasks.gl_pathv[i], "r");

		if (!status)
			continue;
		while (fgets(line, sizeof line, status)) {
			asleep += !strncmp(line, "State:\tS", 8);
			if (sscanf(line, "voluntary_ctxt_switches: %ld", &sleeps) == 1)
				total += sleeps;
		}
		fclose(status);
	}
	if (asleep < tasks.gl_pathc)
		total = -1;
	globfree(&tasks);
	return total;
}

/* Only another process sees the kernel's own counts. */
static void await_quiet_parent(void)
{
	long before = -1;
	int quiet = 0;

	for (int look = 0; look < MOST_LOOKS && quiet < QUIET_LOOKS; look++) {
		long sleeps = parents_sleeps();

		quiet = sleeps >= 0 && sleeps == before ? quiet + 1 : 0;
		before = sleeps;
		sleep_ms(NAP_MS);
	}
	EQ(quiet, QUIET_LOOKS);
}

int main(void)
{
	int ends[2];

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	pid_t watcher = OK(fork());

	OK(close(ends[!watcher]));
	if (!watcher) {
		get(ends[0]);
		await_quiet_parent();
		_exit(0);
	}
	mask(SIG_BLOCK, SIGRTMIN);
	on_signal(SIGURG, stray, SA_RESTART);
	join(start(busy, 0));
	OK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){ 0, 0 }));
	FAILS(sigqueue(getpid(), SIGRTMIN, (union sigval){ 0 }), EAGAIN);
	run_threads(cpus() + 2, busy);

	for (int i = 0; i < NAPS; i++)
		sleep_ms(NAP_MS);
	put(ends[1], 'x');
	EQ(poll(&(struct pollfd){ ends[1], POLLIN, 0 }, 1, LONG_WAIT_MS), 1);
	EQ(reap(watcher), 0);
	EQ(strays, 0);
}
