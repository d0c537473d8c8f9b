/* pool.h - kernel threads for the calls that can only block. Each call gets a worker of its own at
 * once, since a fixed pool deadlocks; idle workers leave. */
#pragma once

#include "sched/thread.h"

/* From a coroutine. The thread's signals interrupt the call as they would in the kernel. */
long pool_syscall(struct thread *self, long number, const long args[6]);
