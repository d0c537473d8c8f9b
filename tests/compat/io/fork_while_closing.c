/* A forked child has only the program's descriptors, even if it is forked while other threads close
 * files that calls wait on. */
#include "files.h"

#include <dirent.h>

enum { CLOSERS = 2, FORKS = 100 };

static atomic_bool done;
static int first_unused;

/* A poll, unlike a read, stays correct if the number has a new file by the time that it starts. */
static void *wait_briefly(void *fd)
{
	struct pollfd readable = { (int)(long)fd, POLLIN, 0 };

	OK(ppoll(&readable, 1, &(struct timespec){ .tv_nsec = 100000 }, NULL));
	return NULL;
}

static void *close_under_waiters(void *unused)
{
	while (!done) {
		int ends[2];

		OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
		pthread_t waiter = start(wait_briefly, ends[0]);

		sched_yield();
		OK(close(ends[0]));
		join(waiter);
		OK(close(ends[1]));
	}
	return unused;
}

static int highest_open(void)
{
	DIR *numbers = opendir("/proc/self/fd");
	int highest = 0;

	for (struct dirent *entry; (entry = readdir(numbers));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		if (fd > highest)
			highest = fd;
	}
	OK(closedir(numbers));
	return highest;
}

int main(void)
{
	pthread_t closers[CLOSERS];

	first_unused = highest_open() + 1;
	for (int i = 0; i < CLOSERS; i++)
		closers[i] = start(close_under_waiters, 0);
	for (int i = 0; i < FORKS; i++) {
		pid_t child = OK(fork());

		if (!child) {
			CHECK(highest_open(), <, first_unused + 4 * CLOSERS);
			_exit(0);
		}
		EQ(reap(child), 0);
	}
	done = true;
	for (int i = 0; i < CLOSERS; i++)
		join(closers[i]);
	return 0;
}
