/* Two threads each change a scheduling setting of their own, and then pass a byte to and fro over
 * pipes. The figure is the time for a round trip. */
#include "bench.h"
#include <sys/resource.h>

static int there[2], back[2];
static cpu_set_t one_cpu;

static void pin(void)
{
	OK(sched_setaffinity(0, sizeof one_cpu, &one_cpu));
}

static void be_nicer(void)
{
	OK(setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, gettid()) + 1));
}

static void *return_bytes(void *change_setting)
{
	((void (*)(void))change_setting)();
	for (;;) {
		get(there[0]);
		put(back[1]);
	}
	return NULL;
}

static void round_trip(void)
{
	put(there[1]);
	get(back[0]);
}

static double pingpong(void (*change_setting)(void))
{
	OK(pipe(there));
	OK(pipe(back));
	start(return_bytes, (long)change_setting);
	change_setting();
	return time_step(round_trip);
}

static double pinned(long arg UNUSED)
{
	CPU_SET(OK(sched_getcpu()), &one_cpu);
	return pingpong(pin);
}

static double niced(long arg UNUSED)
{
	return pingpong(be_nicer);
}

const struct workload setting_workloads[] = {
	{ "pinned_pingpong", "us", pinned, 0 },
	{ "niced_pingpong", "us", niced, 0 },
	{ 0 },
};
