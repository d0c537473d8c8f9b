/* settings.c - reads a kernel thread's affinity, scheduling and memory policy. */
#include <linux/ioprio.h>
#include <sys/resource.h>

#include "sched/kernel/class.h"
#include "sched/kernel/promote.h"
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

/* A filter may refuse the call. */
static bool differ(long one, long other)
{
	return one >= 0 && other >= 0 && one != other;
}

bool main_thread_is_set_apart(void)
{
	pid_t like = class_tid_like(main_thread);
	struct cpu_mask own = { { 0 } }, usual = { { 0 } };

	if (like == process_id || !LOAD(&main_thread->id, relaxed))
		return false;
	bool by_priority = differ(sys(SYS_getpriority, PRIO_PROCESS, process_id),
				  sys(SYS_getpriority, PRIO_PROCESS, like));
	bool by_io = !LOAD(&sys_is_forbidden, relaxed) &&
		     differ(sys(SYS_ioprio_get, IOPRIO_WHO_PROCESS, process_id),
			    sys(SYS_ioprio_get, IOPRIO_WHO_PROCESS, like));

	if (by_priority)
		settings_note_call(SYS_setpriority);
	if (by_io)
		settings_note_call(SYS_ioprio_set);
	return by_priority || by_io ||
	       differ(sys(SYS_sched_getscheduler, process_id), sys(SYS_sched_getscheduler, like)) ||
	       (sys(SYS_sched_getaffinity, process_id, sizeof(own), &own) > 0 &&
		sys(SYS_sched_getaffinity, like, sizeof(usual), &usual) > 0 &&
		memcmp(&own, &usual, sizeof(own)) != 0);
}

void main_thread_take_settings(void)
{
	if (thread_promote_for_call(NULL, process_id, COUNT_PROMOTED_PRIORITY) > 0)
		thread_end_promoted_call(process_id);
}
