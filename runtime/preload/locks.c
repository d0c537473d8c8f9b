/* locks.c - robust and priority-inheriting mutexes in memory that other processes can see.
 * The kernel reads the owner's id in such a lock, so glibc must put a real one there. The thread is
 * promoted, and glibc's record of it has the real id for the length of each call on the lock. The
 * other locks that it holds keep knowing it by its usual id. */
#include <dlfcn.h>
#include <pthread.h>

#include "syscall/futex/futex.h"
#include "syscall/private_call.h"

/* Bits of glibc's `__kind`, which are fixed: processes with different builds share mutexes. */
enum { KIND_ROBUST = 16, KIND_INHERITS = 32, KIND_SHARED = 128 };

static void *find_next(const char *name)
{
	void *next = dlsym(RTLD_NEXT, name);

	/* glibc before 2.36 answers with the version for an older pthread_cond_t. */
	if (!memcmp(name, "pthread_cond", sizeof("pthread_cond") - 1) &&
	    name[sizeof("pthread_cond")] != 'c' && next == dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5"))
		next = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
	return next;
}

static inline bool kernel_may_read(const pthread_mutex_t *mutex)
{
	return unlikely(__atomic_load_n(&mutex->__data.__kind, __ATOMIC_RELAXED) &
			(KIND_ROBUST | KIND_INHERITS));
}

static struct lock_identity assume_real_id(pthread_mutex_t *mutex)
{
	struct lock_identity identity = { NULL, 0, 0 };

	if (arch_active && mutex->__data.__kind & KIND_SHARED)
		private_call(robust_prepare_lock, (long)&mutex->__data.__lock, (long)&identity, 0);
	if (identity.at)
		__atomic_store_n(identity.at, identity.real, __ATOMIC_RELAXED);
	return identity;
}

/* After a cancelled wait this is left to the cleanup handler's unlock. */
static void resume_usual_id(struct lock_identity identity)
{
	if (identity.at)
		__atomic_store_n(identity.at, identity.usual, __ATOMIC_RELAXED);
}

/* An ordinary mutex costs two tests and a jump. A library may lock before the constructors run. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are whole parameter lists */
#define WRAP(name, parameters, arguments)                                \
	static __typeof__(name) *next_##name;                            \
	__attribute__((constructor)) static void find_##name(void)       \
	{                                                                \
		next_##name = find_next(#name);                          \
	}                                                                \
	__attribute__((noinline)) static int carefully_##name parameters \
	{                                                                \
		struct lock_identity identity = { NULL, 0, 0 };          \
		if (!next_##name)                                        \
			find_##name();                                   \
		if (kernel_may_read(mutex))                              \
			identity = assume_real_id(mutex);                \
		int result = next_##name arguments;                      \
		resume_usual_id(identity);                               \
		return result;                                           \
	}                                                                \
	EXPORTED int name parameters                                     \
	{                                                                \
		if (kernel_may_read(mutex) || unlikely(!next_##name))    \
			return carefully_##name arguments;               \
		return next_##name arguments;                            \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

typedef const struct timespec *deadline;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
/* clang-format off */
WRAP(pthread_mutex_lock, (pthread_mutex_t *mutex), (mutex))
WRAP(pthread_mutex_trylock, (pthread_mutex_t *mutex), (mutex))
WRAP(pthread_mutex_unlock, (pthread_mutex_t *mutex), (mutex))
WRAP(pthread_mutex_timedlock, (pthread_mutex_t *mutex, deadline until), (mutex, until))
WRAP(pthread_mutex_clocklock, (pthread_mutex_t *mutex, clockid_t clock, deadline until),
     (mutex, clock, until))
WRAP(pthread_cond_wait, (pthread_cond_t *cond, pthread_mutex_t *mutex), (cond, mutex))
WRAP(pthread_cond_timedwait, (pthread_cond_t *cond, pthread_mutex_t *mutex, deadline until),
     (cond, mutex, until))
WRAP(pthread_cond_clockwait,
     (pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock, deadline until),
     (cond, mutex, clock, until))
/* clang-format on */
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
