/* pool.h - kernel threads for the calls that can only block. Each call gets a worker of its own at
 * once, since a fixed pool deadlocks; idle workers leave. */
#pragma once

#include "sched/thread.h"

/* From a coroutine. The thread's signals interrupt the call as they would in the kernel. */
long pool_syscall(struct thread *self, long number, const long args[6]);
/* From a coroutine: runs library code, which may use vectors and TLS. Not if there is no worker. */
void pool_run(struct thread *self, void (*function)(void));
