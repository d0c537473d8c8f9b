/* Prints the affinity that the kernel has for each carrier, as "carriers 0x3 0xc", in order. Checks
 * that all else has the program's: its threads, its children and weft's other kernel threads. */
#include <dirent.h>
#include <sched.h>

#include "probe.h"

enum { MOST_CARRIERS = 1024 };

static unsigned long program;

static unsigned long affinity_of(pid_t tid)
{
	cpu_set_t set;
	unsigned long first_cpus;

	OK(sched_getaffinity(tid, sizeof(set), &set));
	memcpy(&first_cpus, &set, sizeof(first_cpus));
	return first_cpus;
}

static void read_name(pid_t process, pid_t tid, char name[32])
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task/%d/comm", process, tid);
	int fd = OK(open(path, O_RDONLY));

	name[OK(read(fd, name, 31))] = '\0';
	OK(close(fd));
}

static int by_value(const void *left, const void *right)
{
	unsigned long a = *(const unsigned long *)left, b = *(const unsigned long *)right;

	return (a > b) - (a < b);
}

/* In a child, which has no virtual threads and sees the parent's as the kernel does. */
static void report(pid_t process)
{
	unsigned long carriers[MOST_CARRIERS];
	size_t count = 0, workers = 0;
	char text[64];

	snprintf(text, sizeof(text), "/proc/%d/task", process);
	DIR *tasks = opendir(text);

	for (const struct dirent *entry; (entry = readdir(tasks));) {
		pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (!tid)
			continue;
		read_name(process, tid, text);
		workers += strncmp(text, "weft-pool", 9) == 0;
		if (strncmp(text, "weft-", 5) == 0 && text[5] >= '0' && text[5] <= '9')
			carriers[count++] = affinity_of(tid);
		else if (strncmp(text, "weft-spare", 10) != 0)
			EQ(affinity_of(tid), program);
	}
	closedir(tasks);
	CHECK(workers, >, 0);
	qsort(carriers, count, sizeof(carriers[0]), by_value);
	dprintf(1, "program %#lx carriers", program);
	for (size_t i = 0; i < count; i++)
		dprintf(1, " %#lx", carriers[i]);
	dprintf(1, "\n");
}

static void *await_child(void *child)
{
	EQ(affinity_of(0), program);
	EQ(reap((pid_t)(long)child), 0); /* which needs a pool worker */
	return NULL;
}

static void *make_child(void *unused)
{
	pid_t process = getpid(), child = OK(fork());

	if (!child) {
		EQ(affinity_of(0), program);
		report(process);
		_exit(0);
	}
	EQ(affinity_of(0), program);
	EQ(reap(child), 0);
	return unused;
}

int main(void)
{
	int ends[2];

	program = affinity_of(0);
	OK(pipe(ends));
	pid_t sleeper = OK(fork());

	if (!sleeper) {
		OK(close(ends[1]));
		_exit(read(ends[0], ends, 1) != 1);
	}
	pthread_t waiter = start(await_child, sleeper);

	sleep_ms(300);
	join(start(make_child, 0));
	put(ends[1], 0);
	join(waiter);
}
