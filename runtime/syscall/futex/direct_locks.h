/* direct_locks.h - takes and gives a shared mutex under a kernel thread's id, without glibc.
 *
 * glibc would need that id in its record of the thread, where other threads find it and may keep it
 * for any time. The kernel thread could then never serve another thread, and each lease for a lock
 * would start and end one. This runs as part of the program, while a pin holds the thread. */
#pragma once

#include "syscall/futex/shared_locks.h"

/* The mutex is as it was. Only glibc knows its version's answer to such a call. */
enum { LEFT_TO_GLIBC = -1 };

typedef int mutex_function(pthread_mutex_t *mutex);

/* With libc's own functions. */
void direct_locks_init(mutex_function *try_take, mutex_function *give);
/* For a request that has a real id. Returns what libc's function would, or LEFT_TO_GLIBC. */
int mutex_act_directly(const struct lock_request *request, clockid_t clock,
		       const struct timespec *until);
