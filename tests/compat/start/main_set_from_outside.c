/* What renice, taskset -p, chrt -p and ionice -p set for a process is its main thread's: that reads
 * it back, runs by it, and hands it on to later threads. Earlier threads keep their own. */
#include "skip.h"
#include <linux/ioprio.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum setting { NICE, POLICY, IO_PRIORITY, AFFINITY, SETTINGS };
enum { PATIENCE_MS = 10000 };

static enum setting setting;
static int ready[2], changed[2], done[2], last_cpu;

static long read_setting(void)
{
	cpu_set_t cpus;

	if (setting == NICE)
		return getpriority(PRIO_PROCESS, 0);
	if (setting == POLICY)
		return sched_getscheduler(0);
	if (setting == IO_PRIORITY)
		return syscall(SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0);
	OK(sched_getaffinity(0, sizeof(cpus), &cpus));
	return CPU_COUNT(&cpus);
}

/* Returns what is then read. */
static long change(pid_t id)
{
	const int idle = IOPRIO_PRIO_VALUE(IOPRIO_CLASS_IDLE, 0);
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(last_cpu, &cpus);
	if (setting == NICE)
		return OK(setpriority(PRIO_PROCESS, id, 19)), 19;
	if (setting == POLICY)
		return OK(sched_setscheduler(id, SCHED_BATCH, &(struct sched_param){ 0 })),
		       SCHED_BATCH;
	if (setting == IO_PRIORITY)
		return OK(syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, id, idle)), idle;
	return OK(sched_setaffinity(id, sizeof(cpus), &cpus)), 1;
}

static void *report(void *waits)
{
	if (waits)
		get(done[0]);
	return (void *)read_setting();
}

static void await_move(void)
{
	enum { ENOUGH = 50 };
	long deadline = now_ms() + PATIENCE_MS;

	for (int in_a_row = 0; in_a_row < ENOUGH; usleep(100)) {
		in_a_row = sched_getcpu() == last_cpu ? in_a_row + 1 : 0;
		CHECK(now_ms(), <, deadline);
	}
}

static void run_child(void)
{
	long before = read_setting(), after;
	pthread_t earlier = start(report, 1);

	put(ready[1], 'r');
	EQ(read(changed[0], &after, sizeof(after)), sizeof(after));
	EQ(read_setting(), after);
	if (setting == AFFINITY)
		await_move();
	sleep_ms(2);
	EQ(join(start(report, 0)), after);
	put(done[1], 'd');
	EQ(join(earlier), before);
	exit(0);
}

int main(void)
{
	OK(pipe(ready));
	OK(pipe(changed));
	OK(pipe(done));
	last_cpu = OK(sched_getcpu());
	for (setting = 0; setting < SETTINGS; setting++) {
		pid_t child = OK(fork());

		if (!child)
			run_child();
		get(ready[0]);
		long after = change(child);

		EQ(write(changed[1], &after, sizeof(after)), sizeof(after));
		EQ(reap(child), 0);
	}
}
