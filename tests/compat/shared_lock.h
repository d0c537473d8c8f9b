/* Mutexes that processes can share. A robust one in shared memory names the kernel thread of its
 * owner. */
#pragma once
#include "check.h"
#include <sys/mman.h>

enum { ROBUST = 1, INHERITS = 2, PRIVATE = 4 };

static inline pthread_mutex_t *new_lock(int kind, int type)
{
	pthread_mutex_t *mutex =
		mmap(NULL, sizeof(pthread_mutex_t), PROT_READ | PROT_WRITE,
		     (kind & PRIVATE ? MAP_PRIVATE : MAP_SHARED) | MAP_ANONYMOUS, -1, 0);
	pthread_mutexattr_t attr;

	EQ(pthread_mutexattr_init(&attr), 0);
	EQ(pthread_mutexattr_settype(&attr, type), 0);
	EQ(pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED), 0);
	if (kind & ROBUST)
		EQ(pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST), 0);
	if (kind & INHERITS)
		EQ(pthread_mutexattr_setprotocol(&attr, PTHREAD_PRIO_INHERIT), 0);
	EQ(pthread_mutex_init(mutex, &attr), 0);
	return mutex;
}
