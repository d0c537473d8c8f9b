/* monitor.h - the kernel thread that preempts hogs, and takes carriers from holders that are stuck.
 * It also starts kernel threads for promoted ones, whose state they must not inherit. */
#pragma once

#include "sched/thread.h"

long monitor_start(void);
void monitor_stop(void);
pid_t monitor_tid(void);

/* From a fiber: kthread_start(), with none of the calling thread's own kernel state. */
long monitor_start_kthread(struct kthread *k, void (*main)(struct kthread *));
