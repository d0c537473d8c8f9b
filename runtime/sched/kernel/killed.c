/* killed.c - notices carriers' holders that the kernel has ended. */
#include "base/clock.h"
#include "sched/idle.h"
#include "sched/kernel/monitor.h"
#include "sched/kernel/roster.h"

#define LOOK_SPAN (20 * MILLISECOND)
/* A kernel thread takes a moment to die, more so on a loaded machine. */
#define LINGER SECOND

static PER_ACTIVATION struct {
	void (*_Atomic heir)(struct kthread *self);
	_Atomic int silent;
	_Atomic bool asked;
	int64_t next, until; /* the monitor's own */
} watch;

void killed_expect(void (*heir)(struct kthread *))
{
	STORE(&watch.heir, heir, relaxed);
}

void killed_look_soon(void)
{
	STORE(&watch.asked, true, seq_cst);
	monitor_notify();
}

void killed_count_silent(int change)
{
	FETCH(add, &watch.silent, change, seq_cst);
	monitor_notify();
}

int64_t killed_look(int64_t now, bool carriers_active)
{
	void (*heir)(struct kthread *) = LOAD(&watch.heir, relaxed);

	if (!heir)
		return NEVER;
	if (EXCHANGE(&watch.asked, false, seq_cst) || LOAD(&watch.silent, seq_cst))
		watch.until = now + LINGER;
	bool is_urgent = carriers_active || now < watch.until;

	/* For leases the monitor comes by now and then anyway. */
	if (!is_urgent && !LOAD(&lease_count, relaxed))
		return NEVER;
	if (now < watch.next)
		return is_urgent ? watch.next : NEVER;
	for (struct kthread *k = kthread_first(); k; k = k->next)
		if (k->role <= KTHREAD_PROMOTED && LOAD(&k->current, relaxed))
			kthread_restart_if_killed(k, heir);
	watch.next = now + LOOK_SPAN;
	return is_urgent ? watch.next : NEVER;
}
