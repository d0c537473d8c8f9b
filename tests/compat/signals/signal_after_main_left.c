/* Once the main thread has left, the kernel may offer the process's signal to any thread. One that
 * blocks it does not keep it, even if it is the owner of a file. */
#include "check.h"
#include <dirent.h>

enum { ROUNDS = 100 };
static int to_parent[2], to_child[2];

static void report(int sig)
{
	put(to_parent[1], (char)sig);
}

static void *own_file(void *main_thread)
{
	mask(SIG_BLOCK, SIGPROF);
	OK(fcntl(to_child[0], F_SETOWN_EX, &(struct f_owner_ex){ F_OWNER_TID, gettid() }));
	join((pthread_t)main_thread);
	put(to_parent[1], 'r');
	get(to_child[0]);
	exit(0);
}

static void *take_signals(void *unused)
{
	while (pause() < 0)
		continue;
	return unused;
}

int main(void)
{
	char folder[32];

	OK(pipe(to_parent));
	OK(pipe(to_child));
	pid_t child = OK(fork());

	if (!child) {
		on_signal(SIGPROF, report, SA_RESTART);
		start(take_signals, 0);
		start(own_file, (long)pthread_self());
		pthread_exit(NULL);
	}
	EQ(get(to_parent[0]), 'r');
	snprintf(folder, sizeof(folder), "/proc/%d/task", child);
	DIR *tasks = opendir(folder);

	/* This signals the process too, and only says which thread to try first. */
	for (struct dirent *entry; (entry = readdir(tasks));) {
		pid_t task = (pid_t)strtol(entry->d_name, NULL, 10);

		for (int round = 0; task && round < ROUNDS && !kill(task, SIGPROF); round++)
			EQ(get(to_parent[0]), SIGPROF);
	}
	closedir(tasks);
	put(to_child[1], 'g');
	EQ(reap(child), 0);
}
