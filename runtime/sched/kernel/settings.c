/* settings.c - reads a kernel thread's affinity, scheduling and memory policy. */
#include <linux/ioprio.h>
#include <sys/resource.h>

#include "sched/kernel/class.h"
#include "sched/kernel/roster.h"

static PER_ACTIVATION struct {
	_Atomic bool priority, attributes, io_priority, memory;
} used;

void settings_note_call(long number)
{
	if (number == SYS_setpriority || number == SYS_sched_setattr)
		STORE(&used.priority, true, seq_cst);
	if (number == SYS_sched_setattr)
		STORE(&used.attributes, true, seq_cst);
	if (number == SYS_ioprio_set)
		STORE(&used.io_priority, true, seq_cst);
	if (number == SYS_set_mempolicy)
		STORE(&used.memory, true, seq_cst);
}

static long read_memory_policy(void *settings)
{
	struct settings *into = settings;

	return sys(SYS_get_mempolicy, &into->memory_mode, &into->memory_nodes,
		   8 * sizeof(into->memory_nodes));
}

bool settings_read(struct kthread *k, struct settings *into)
{
	pid_t tid = LOAD(&k->tid, relaxed);

	memset(into, 0, sizeof(*into));
	into->policy = sys(SYS_sched_getscheduler, tid);
	if (LOAD(&used.priority, seq_cst))
		into->priority = sys(SYS_getpriority, PRIO_PROCESS, tid);
	if (LOAD(&used.io_priority, seq_cst))
		into->io_priority = sys(SYS_ioprio_get, IOPRIO_WHO_PROCESS, tid);
	return tid && (into->policy | into->priority | into->io_priority) >= 0 &&
	       sys(SYS_sched_getaffinity, tid, sizeof(into->cpus), &into->cpus) > 0 &&
	       (!LOAD(&used.attributes, seq_cst) ||
		!sys(SYS_sched_getattr, tid, into->attributes, sizeof(into->attributes), 0)) &&
	       (!LOAD(&used.memory, seq_cst) || !kthread_run_on(k, read_memory_policy, into));
}
