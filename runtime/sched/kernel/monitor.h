/* monitor.h - the kernel thread that preempts hogs and rescues work from stuck carriers. It also
 * starts kernel threads for promoted ones, whose state they must not inherit. */
#pragma once

#include "sched/thread.h"

long monitor_start(void);
void monitor_stop(void);
/* A carrier has work again: wakes the monitor if it sleeps. */
void monitor_notify(void);
/* From a coroutine: kthread_start(), with none of the calling thread's own kernel state. */
long monitor_start_kthread(struct thread *self, struct kthread *k, void (*main)(struct kthread *));
