/* While the affinity or the CPU quota shrinks and grows, no thread is lost, whether it sleeps or
 * reads. Under weft, the threads then use as many kernel threads as the process has CPUs. */
#include "virtual.h"
#include <stdatomic.h>
#include <sys/stat.h>

enum { THREADS = 8, ROUNDS = 20 };

static cpu_set_t wanted;
static int pipes[THREADS][2];
static atomic_long turns[THREADS];
static char group[128];
static int is_second_version;

/* Half of them pass a byte round, and the others sleep. */
static void *work(void *argument)
{
	for (long index = (long)argument;; turns[index]++) {
		if (index % 2)
			usleep(500);
		else
			put(pipes[(index + 2) % THREADS][1], get(pipes[index][0]));
		for (volatile int i = 0; i < 20000; i++)
			continue;
	}
	return NULL;
}

static void await_turns(void)
{
	for (int i = 0; i < THREADS; i++)
		for (long until = turns[i] + ROUNDS; turns[i] < until;)
			sleep_ms(1);
}

static long time_on_cpu(pid_t task)
{
	char text[64];

	sprintf(text, "/proc/%d/task/%d/schedstat", getppid(), task);
	FILE *file = fopen(text, "r");
	long time = file && fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : 0;

	return file && !fclose(file) ? time : 0;
}

static int is_working_carrier(pid_t task)
{
	char text[64];

	sprintf(text, "/proc/%d/task/%d/comm", getppid(), task);
	FILE *file = fopen(text, "r");

	if (!file || !fgets(text, sizeof text, file) || strncmp(text, "weft-", 5) != 0 ||
	    !strpbrk(text, "0123456789"))
		return 0;
	long before = time_on_cpu(task);

	sleep_ms(30);
	return time_on_cpu(task) > before;
}

static void expect_working(int several)
{
	long until = now_ms() + 20000;

	await_turns();
	while (getenv("WEFT_REQUIRE") && (sum_over_tasks(is_working_carrier) > 1) != several)
		CHECK(now_ms(), <, until);
	await_turns();
}

static int set_affinity(pid_t task)
{
	return !sched_setaffinity(task, sizeof wanted, &wanted);
}

static int write_setting(const char *folder, const char *name, const char *value)
{
	char path[192];

	snprintf(path, sizeof path, "%s/%s", folder, name);
	int fd = open(path, O_WRONLY), is_written = write(fd, value, strlen(value)) > 0;

	close(fd);
	return is_written;
}

static int set_quota(int limited)
{
	return is_second_version ?
		       write_setting(group, "cpu.max", limited ? "100000" : "max") :
		       write_setting(group, "cpu.cfs_quota_us", limited ? "100000" : "-1");
}

static void follow(long has_group)
{
	cpu_set_t wide;

	OK(sched_getaffinity(0, sizeof wide, &wide));
	has_group = has_group && write_setting(group, "cgroup.procs", "0");
	for (int i = 0; i < THREADS; i++)
		OK(pipe(pipes[i]));
	for (int i = 0; i < THREADS; i++)
		start(work, i);
	put(pipes[0][1], 0), put(pipes[4][1], 0);
	for (int several = 0; several < 2; several++) {
		wanted = several ? wide : present_cpu();
		CHECK(sum_over_tasks(set_affinity), >, 0);
		expect_working(several);
	}
	for (int several = 0; has_group && several < 2; several++) {
		EQ(set_quota(!several), 1);
		expect_working(several);
	}
}

int main(void)
{
	OK(sched_getaffinity(0, sizeof wanted, &wanted));
	need(CPU_COUNT(&wanted) >= 2, "two CPUs");
	need(access("/proc/self/schedstat", R_OK) == 0, "/proc/PID/schedstat");
	is_second_version = !access("/sys/fs/cgroup/cgroup.controllers", F_OK);
	sprintf(group, "/sys/fs/cgroup%s/weft-test-%d", is_second_version ? "" : "/cpu", getpid());
	int has_group = !mkdir(group, 0755) && set_quota(0);
	int failed = fails_apart("following", follow, has_group);

	if (!has_group)
		puts("the quota was left out: no cgroup could be made");
	rmdir(group);
	return failed;
}
