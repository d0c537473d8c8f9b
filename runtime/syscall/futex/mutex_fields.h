/* mutex_fields.h - what an owner writes into glibc's robust or priority-inheriting mutex. That is
 * fixed, since processes with different builds of glibc share such mutexes. */
#pragma once

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>

#include "base/sys.h"

/* Bits of `__kind`. Only a destroyed mutex has the last beside the two before it. */
enum { KIND_TYPE = 3, KIND_SHARED = 128, KIND_ROBUST = 16, KIND_INHERITS = 32, KIND_PROTECTS = 64 };
/* Marks in `__owner`. */
enum { OWNER_INCONSISTENT = INT_MAX, OWNER_NOT_RECOVERABLE = INT_MAX - 1 };

static inline _Atomic uint32_t *mutex_word(pthread_mutex_t *mutex)
{
	return (_Atomic uint32_t *)&mutex->__data.__lock;
}

static inline pid_t mutex_owner(pthread_mutex_t *mutex)
{
	return (pid_t)(LOAD(mutex_word(mutex), relaxed) & FUTEX_TID_MASK);
}

static inline int mutex_type(const pthread_mutex_t *mutex)
{
	return mutex->__data.__kind & KIND_TYPE;
}

static inline bool mutex_inherits(const pthread_mutex_t *mutex)
{
	return mutex->__data.__kind & KIND_INHERITS;
}

static inline bool mutex_is_robust(const pthread_mutex_t *mutex)
{
	return mutex->__data.__kind & KIND_ROBUST;
}

static inline struct robust_list *mutex_entry(pthread_mutex_t *mutex)
{
	return (struct robust_list *)&mutex->__data.__list.__next;
}

/* How a robust list points to that entry. */
static inline struct robust_list *mutex_link(pthread_mutex_t *mutex)
{
	return (struct robust_list *)((uintptr_t)mutex_entry(mutex) | mutex_inherits(mutex));
}

/* For a mutex that does not inherit, whose word was `*seen`. It is anybody's while it bears the
 * mark of a dead owner, so the mark goes in the same step. */
static inline bool mutex_claim(pthread_mutex_t *mutex, uint32_t *seen, uint32_t owner)
{
	return CAS(mutex_word(mutex), seen, (*seen & FUTEX_WAITERS) | owner);
}

/* After the kernel has granted one that inherits. True if its last owner died. */
static inline bool mutex_take_death_mark(pthread_mutex_t *mutex)
{
	return LOAD(mutex_word(mutex), acquire) & FUTEX_OWNER_DIED &&
	       FETCH(and, mutex_word(mutex), ~FUTEX_OWNER_DIED, seq_cst);
}

/* The rest are for the owner, and return what libc's function would. After ENOTRECOVERABLE from
 * this one, the word must be released. */
static inline int mutex_note_taken(pthread_mutex_t *mutex, pid_t owner, bool last_died)
{
	if (!last_died && mutex->__data.__owner == OWNER_NOT_RECOVERABLE) {
		mutex->__data.__count = 0;
		return ENOTRECOVERABLE;
	}
	mutex->__data.__count = 1;
	mutex->__data.__owner = last_died ? OWNER_INCONSISTENT : owner;
	mutex->__data.__nusers += !last_died;
	return last_died ? EOWNERDEAD : 0;
}

/* EBUSY if the owner would wait for itself. */
static inline int mutex_take_again(pthread_mutex_t *mutex)
{
	if (mutex_type(mutex) != PTHREAD_MUTEX_RECURSIVE)
		return mutex_type(mutex) == PTHREAD_MUTEX_ERRORCHECK ? EDEADLK : EBUSY;
	if (mutex->__data.__count == UINT_MAX)
		return EAGAIN;
	mutex->__data.__count++;
	return 0;
}

static inline bool mutex_is_held_again(const pthread_mutex_t *mutex)
{
	return mutex_type(mutex) == PTHREAD_MUTEX_RECURSIVE && mutex->__data.__count > 1;
}

/* The word must be released next, unless the mutex was held again. */
static inline int mutex_note_given(pthread_mutex_t *mutex)
{
	bool is_inconsistent = mutex->__data.__owner == OWNER_INCONSISTENT;

	if (mutex_type(mutex) == PTHREAD_MUTEX_RECURSIVE && --mutex->__data.__count)
		return is_inconsistent ? ENOTRECOVERABLE : 0;
	mutex->__data.__owner = is_inconsistent ? OWNER_NOT_RECOVERABLE : 0;
	mutex->__data.__nusers--;
	return 0;
}
