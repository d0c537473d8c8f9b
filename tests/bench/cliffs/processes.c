/* Starting processes that have threads, and starting processes from threads. */
#include "bench.h"
#include <spawn.h>

enum { SPAWNERS = 4 };

static void reap(pid_t child)
{
	int status;
	EQ(waitpid(child, &status, 0), child);
	EQ(status, 0);
}

static void spawn_and_wait(char *path, char *arg)
{
	pid_t child;
	EQ(posix_spawn(&child, path, NULL, NULL, (char *[]){ path, arg, NULL }, environ), 0);
	reap(child);
}

static double median_time(void (*step)(void))
{
	begin();
	do {
		double from = now_us();
		step();
		record(now_us() - from);
	} while (running());
	return median();
}

/* The whole life of a program that makes one thread, joins it and exits. */
static void run_one_thread_program(void)
{
	spawn_and_wait("/proc/self/exe", "--one-thread");
}
static double start_process(long arg UNUSED)
{
	return median_time(run_one_thread_program);
}

/* Fork a child that exits at once, and wait for it, while a thread for each CPU computes. */
static void fork_and_wait(void)
{
	pid_t child = OK(fork());
	if (!child)
		_exit(0);
	reap(child);
}

static void hog(long index UNUSED)
{
	compute(100);
}

static double fork_beside_busy(long arg UNUSED)
{
	start_loops(cpus(), hog);
	return median_time(fork_and_wait);
}

/* Several threads run commands. The elapsed time per command. */
static void spawn_true(long index UNUSED)
{
	spawn_and_wait("/bin/true", NULL);
}
static double spawn_from_threads(long arg UNUSED)
{
	return time_loops(SPAWNERS, spawn_true);
}

static void read_command(long index UNUSED)
{
	char line[8];
	FILE *command = (FILE *)CHECK(popen("echo x", "re"), !=, NULL);
	CHECK(fgets(line, sizeof line, command), !=, NULL);
	EQ(pclose(command), 0);
}

static double popen_from_threads(long arg UNUSED)
{
	return time_loops(SPAWNERS, read_command);
}

const struct workload process_workloads[] = {
	{ "start_process", "us", start_process, 0 },
	{ "fork_beside_busy", "us", fork_beside_busy, 0 },
	{ "spawn_from_threads", "us/command", spawn_from_threads, 0 },
	{ "popen_from_threads", "us/command", popen_from_threads, 0 },
	{ 0 },
};
