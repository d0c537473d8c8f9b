/* A robust mutex in shared memory. It names the kernel thread of its owner. */
#pragma once
#include "check.h"
#include <sys/mman.h>

static inline pthread_mutex_t *new_shared_lock(int type)
{
	pthread_mutex_t *mutex = mmap(NULL, sizeof(pthread_mutex_t), PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_mutexattr_t kind;

	EQ(pthread_mutexattr_init(&kind), 0);
	EQ(pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED), 0);
	EQ(pthread_mutexattr_settype(&kind, type), 0);
	EQ(pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST), 0);
	EQ(pthread_mutex_init(mutex, &kind), 0);
	return mutex;
}
