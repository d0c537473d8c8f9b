/* A thread goes on making calls under a tracer that passes on no SIGURG or SIG33, like gdb after
 * `handle SIGURG SIG33 nopass`, while another thread wants the CPU. */
#include "skip.h"
#include <dirent.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/ptrace.h>

enum { CALLERS = 2, WORK = 20000, ENOUGH_CALLS = 20, VISIT_MS = 500, PATIENCE_MS = 20000 };

enum { SIG33 = 33 };

static _Atomic long *calls;

static void *compute_and_call(void *index)
{
	for (;; calls[(long)index]++) {
		for (volatile int i = 0; i < WORK; i++)
			continue;
		getppid();
	}
	return NULL;
}

static void seize_all(pid_t target)
{
	char path[32];
	int count = 0;

	snprintf(path, sizeof(path), "/proc/%d/task", target);
	DIR *list = opendir(path);

	for (struct dirent *entry; (entry = readdir(list));)
		count += !ptrace(PTRACE_SEIZE, strtol(entry->d_name, NULL, 10), 0, 0);
	OK(closedir(list));
	if (!count)
		OK(kill(target, SIGKILL));
	need(count > 0, "the right to trace");
}

/* True if it has swallowed one. */
static int serve_a_stop(void)
{
	int status;
	pid_t task = OK(waitpid(-1, &status, __WALL | WNOHANG));

	if (!task)
		usleep(100);
	if (!task || !WIFSTOPPED(status))
		return 0;
	int swallows = WSTOPSIG(status) == SIGURG || WSTOPSIG(status) == SIG33;

	OK(ptrace(PTRACE_CONT, task, 0, swallows ? 0 : WSTOPSIG(status)));
	return swallows;
}

static void see_all_go_on(void)
{
	for (int i = 0; i < CALLERS; i++) {
		long goal = calls[i] + ENOUGH_CALLS, end = now_ms() + PATIENCE_MS;

		while (calls[i] < goal) {
			CHECK(now_ms(), <, end);
			serve_a_stop();
		}
	}
}

static void *nothing(void *unused)
{
	return unused;
}

int main(void)
{
	calls = mmap(NULL, CALLERS * sizeof(*calls), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t target = OK(fork());

	if (!target) {
		alarm(60);
		run_threads(CALLERS, compute_and_call);
	}
	see_all_go_on();
	seize_all(target);
	for (long end = now_ms() + VISIT_MS; now_ms() < end && !serve_a_stop();)
		continue;
	see_all_go_on();
	OK(kill(target, SIGKILL));
	while (waitpid(-1, NULL, __WALL) > 0)
		continue;
	join(start(nothing, 0));
}
