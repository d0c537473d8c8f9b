/* monitor.h - the kernel thread that preempts hogs, and takes carriers from holders that are stuck.
 * It is also the first class's model. */
#pragma once

#include "sched/thread.h"

long monitor_start(void);
void monitor_stop(void);

/* killed.c: a seccomp filter may end a carrier's holder. The monitor then gives the carrier a new
 * kernel thread, which must finish the virtual thread that made the call. */

/* From now on carriers may be killed. `heir` runs in the place of one that was. */
void killed_expect(void (*heir)(struct kthread *self));
/* A kernel thread without a carrier makes a call that may be its last. */
void killed_look_soon(void);
/* Counts threads that may end at any time, and cannot wake the monitor first. */
void killed_count_silent(int change);
/* For the monitor. Returns when to look again. */
int64_t killed_look(int64_t now, bool carriers_active);
