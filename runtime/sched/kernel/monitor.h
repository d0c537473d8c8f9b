/* monitor.h - the kernel thread that preempts hogs, and takes carriers from holders that are stuck.
 * It is also the first class's model. */
#pragma once

#include "sched/thread.h"

long monitor_start(void);
void monitor_stop(void);
