/* A tracer that leaves may swallow a signal that the program never sent, such as a runtime's
 * SIGURG. Every thread goes on all the same, whatever that signal was for. */
#include "skip.h"
#include <dirent.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

enum { VISITS = 4, MOST_TASKS = 1100, VISIT_MS = 100, PATIENCE_MS = 10000, HOGS = 5 };
enum work { WAKE_SLEEPER, CHANGE_IDS, SHARE_CPUS, WORKS };

static _Atomic long *progress;
static sem_t asked, answered;

static void *answer(void *unused)
{
	for (;;) {
		while (sem_wait(&asked))
			EQ(errno, EINTR);
		OK(sem_post(&answered));
	}
	return unused;
}

static void *hog(void *unused)
{
	for (;;)
		atomic_signal_fence(memory_order_seq_cst);
	return unused;
}

static void *wait_for_input(void *fd)
{
	get((int)(long)fd);
	return NULL;
}

static void *keep_working(void *work)
{
	/* This takes a kernel thread, whose wakes must reach a sleeping carrier. */
	OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	for (;; sleep_ms(1)) {
		if ((long)work == CHANGE_IDS)
			OK(setuid(getuid()));
		OK(sem_post(&asked));
		while (sem_wait(&answered))
			EQ(errno, EINTR);
		atomic_fetch_add(progress, 1);
	}
	return NULL;
}

static void run_target(enum work work)
{
	int never[2];

	alarm(60);
	OK(pipe(never));
	OK(sem_init(&asked, 0, 0));
	OK(sem_init(&answered, 0, 0));
	start(answer, 0);
	start(wait_for_input, never[0]);
	for (int i = 0; work == SHARE_CPUS && i < HOGS; i++)
		start(hog, 0);
	join(start(keep_working, work));
}

static int signal_of(int status)
{
	return status >> 16 ? 0 : WSTOPSIG(status);
}

static int seize_all(pid_t target, pid_t tasks[MOST_TASKS])
{
	char path[32];
	int count = 0;

	snprintf(path, sizeof(path), "/proc/%d/task", target);
	DIR *list = opendir(path);

	for (struct dirent *entry; count < MOST_TASKS && (entry = readdir(list));)
		if ((tasks[count] = (pid_t)strtol(entry->d_name, NULL, 10)) &&
		    !ptrace(PTRACE_SEIZE, tasks[count], 0, 0))
			count++;
	OK(closedir(list));
	if (!count)
		OK(kill(target, SIGKILL));
	need(count > 0, "the right to trace");
	return count;
}

/* On kernel threads, signal 33 is glibc's, for setuid. */
static bool is_runtimes(int sig)
{
	return sig == SIGURG || (sig == 33 && getenv("WEFT_REQUIRE"));
}

/* Passes every signal on until the first of those, at which it leaves. */
static void visit(pid_t target)
{
	pid_t tasks[MOST_TASKS], last = 0;
	int count = seize_all(target, tasks), status;

	for (long end = now_ms() + VISIT_MS; !last && now_ms() < end;) {
		pid_t task = OK(waitpid(-1, &status, __WALL | WNOHANG));

		if (!task)
			usleep(100);
		else if (WIFSTOPPED(status) && is_runtimes(signal_of(status)))
			last = task;
		else
			ptrace(PTRACE_CONT, task, 0, signal_of(status));
	}
	for (int i = 0; i < count; i++) {
		if (tasks[i] == last || ptrace(PTRACE_INTERRUPT, tasks[i], 0, 0))
			continue;
		OK(waitpid(tasks[i], &status, __WALL));
		ptrace(PTRACE_DETACH, tasks[i], 0, signal_of(status));
	}
	if (last)
		OK(ptrace(PTRACE_DETACH, last, 0, 0));
}

static bool goes_on(void)
{
	long goal = *progress + 5, end = now_ms() + PATIENCE_MS;

	while (*progress < goal && now_ms() < end)
		sleep_ms(1);
	return *progress >= goal;
}

static void *nothing(void *unused)
{
	return unused;
}

int main(void)
{
	progress = mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			-1, 0);
	for (enum work work = 0; work < WORKS; work++) {
		pid_t target = OK(fork());
		int visits = 0;

		if (!target)
			run_target(work);
		for (; goes_on() && visits <= VISITS; visits++)
			if (visits < VISITS)
				visit(target);
		OK(kill(target, SIGKILL));
		EQ(reap(target), -SIGKILL);
		EQ(visits > VISITS ? WORKS : work, WORKS);
	}
	join(start(nothing, 0));
}
