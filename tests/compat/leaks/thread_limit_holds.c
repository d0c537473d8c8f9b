/* pthread_create fails with EAGAIN at a limit on tasks that somebody has set, and only there. */
#include <stdbool.h>
#include <sys/stat.h>

#include "usage.h"

enum { LIMIT = 200, FLOOD = 2 * LIMIT };

static char group[64];

static void check_process_limit(long threads_first)
{
	EQ(burst((int)threads_first, SMALL_STACK), threads_first);
	become_ordinary_user();
	set_soft_limit(0, RLIMIT_NPROC, LIMIT);
	CHECK(burst(FLOOD, SMALL_STACK), <, LIMIT);
	set_soft_limit(0, RLIMIT_NPROC, 10L * LIMIT);
	EQ(burst(FLOOD, SMALL_STACK), FLOOD);
}

static void check_limit_from_outside(long unused __attribute__((unused)))
{
	become_ordinary_user();
	EQ(burst(1, SMALL_STACK), 1);
	set_limit_from_outside(RLIMIT_NPROC, LIMIT);
	CHECK(burst(FLOOD, SMALL_STACK), <, LIMIT);
}

/* Where the kernel lets the process fork past the limit, it may make threads too. */
static void check_root(long unused __attribute__((unused)))
{
	set_soft_limit(0, RLIMIT_NPROC, 1);
	pid_t child = fork();

	if (!child)
		_exit(0);
	if (child < 0)
		return;
	EQ(reap(child), 0);
	set_soft_limit(0, RLIMIT_NPROC, LIMIT);
	EQ(burst(FLOOD, SMALL_STACK), FLOOD);
	become_ordinary_user();
	CHECK(burst(FLOOD, SMALL_STACK), <, LIMIT);
}

static bool set_in_group(const char *name, int value)
{
	char path[128];

	snprintf(path, sizeof(path), "%s/%s", group, name);
	int fd = open(path, O_WRONLY);

	return fd >= 0 && dprintf(fd, "%d", value) > 0 && !close(fd);
}

static void check_cgroup(long threads_first)
{
	EQ(burst((int)threads_first, SMALL_STACK), threads_first);
	EQ(set_in_group("pids.max", LIMIT), true);
	EQ(set_in_group("cgroup.procs", getpid()), true);
	int made = burst(FLOOD, SMALL_STACK);

	CHECK(made, <, LIMIT);
	CHECK(made, >, LIMIT / 2);
	EQ(set_in_group("pids.max", 10 * LIMIT), true);
	EQ(burst(FLOOD, SMALL_STACK), FLOOD);
}

static int fails_in_cgroup(const char *hierarchy)
{
	int failures = 0;

	snprintf(group, sizeof(group), "%s/weft-limit-%d", hierarchy, getpid());
	if (mkdir(group, 0755))
		return 0;
	if (set_in_group("pids.max", LIMIT))
		failures = fails_apart("pids.max", check_cgroup, 0) +
			   fails_apart("pids.max, later", check_cgroup, 1);
	while (rmdir(group) && errno == EBUSY)
		sleep_ms(10);
	return failures;
}

int main(void)
{
	bool has_v1 = !access("/sys/fs/cgroup/pids/tasks", F_OK);
	int failures = fails_apart("at first", check_process_limit, 0) +
		       fails_apart("later", check_process_limit, FLOOD) +
		       fails_apart("from outside", check_limit_from_outside, 0) +
		       fails_apart("root", check_root, 0) +
		       fails_in_cgroup(has_v1 ? "/sys/fs/cgroup/pids" : "/sys/fs/cgroup");

	EQ(failures, 0);
	EQ(burst(1, SMALL_STACK), 1);
}
