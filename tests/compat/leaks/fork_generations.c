/* A process that makes threads and forks, and whose child does the same, holds no more in the last
 * generation than in an early one. */
#include <dirent.h>

#include "usage.h"

enum { SETTLED = 5, GENERATIONS = 30, THREADS = 12 };

static long count_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	long count = 0;

	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static void *wait_for_byte(void *fd)
{
	get((int)(long)fd);
	return NULL;
}

static void work(void)
{
	int ends[2];

	OK(pipe(ends));
	pthread_t reader = start(wait_for_byte, ends[0]);

	/* More than glibc's cache takes. */
	EQ(burst(THREADS, 8L * MIB), THREADS);
	put(ends[1], 0);
	join(reader);
	OK(close(ends[0]));
	OK(close(ends[1]));
}

static void descend(long unused __attribute__((unused)))
{
	long size = 0, resident = 0, descriptors = 0;

	for (int generation = 0; generation < GENERATIONS; generation++) {
		work();
		pid_t child = OK(fork());

		if (child)
			_exit(reap(child));
		if (generation == SETTLED) {
			size = status_kib("VmSize:");
			resident = status_kib("RssAnon:");
			descriptors = count_descriptors();
		}
	}
	CHECK(status_kib("VmSize:") - size, <, 512);
	CHECK(status_kib("RssAnon:") - resident, <, 256);
	EQ(count_descriptors(), descriptors);
}

/* The survivor's stack is one among idle ones. */
static void *descend_from_thread(void *unused)
{
	work();
	EQ(fails_apart("from a thread", descend, 0), 0);
	return unused;
}

int main(void)
{
	join(start(descend_from_thread, 0));
	EQ(fails_apart("from the main thread", descend, 0), 0);
}
