/* program.h - the ground that the native API stands on.
 *
 * This layer runs as part of the program: it can be preempted anywhere and go on elsewhere. So it
 * has a lock of its own, allocates with the program's malloc, and reaches the scheduler only by
 * private calls. Where weft must stay dormant there is no scheduler, and the same code runs on
 * kernel threads. */
#pragma once

#include <weft/weft.h>

#include "api/host/checkers.h"
#include "arch/handover.h"
#include "sched/thread.h"

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
/* How long the API's threads stay without work. They must leave, or the process could not end. */
#define LINGER SECOND

#define DEFAULT_STACK_BYTES (256 * KIB)
#define MAX_STACK_BYTES (1UL << 40)

/* For short sections that never wait. Unlocking is a single store, so whoever takes the lock next
 * may free it. */
struct mutex {
	_Atomic bool held;
};

#define ASSERT_MUTEX_HELD(mutex) \
	IF_CHECKED(WEFT_CHECK(LOAD(&(mutex)->held, relaxed), "lock check: a mutex is not held"))

void mutex_contended(struct mutex *mutex);

static inline void mutex_lock(struct mutex *mutex)
{
	/* Acquire pairs with the release in mutex_unlock(). */
	if (unlikely(EXCHANGE(&mutex->held, true, acquire)))
		mutex_contended(mutex);
}

static inline void mutex_unlock(struct mutex *mutex)
{
	STORE(&mutex->held, false, release);
}

/* malloc, which leaves errno alone. */
void *program_alloc(size_t size);
void program_free(void *memory);

/* Starts a detached pthread. */
int program_start_thread(void *(*function)(void *), void *argument, size_t stack_size);

/* 0 until program_prepare() has succeeded. It is another number in a forked child, and after weft
 * has turned dormant again: in both the API starts afresh. */
extern _Atomic unsigned program_era;

int program_begin_era(void);

/* Returns 0 once weft is active, or dormant for good. Whatever waits or starts work needs that. */
static inline int program_prepare(void)
{
	return likely(LOAD(&program_era, acquire)) ? 0 : program_begin_era();
}

/* Only while weft is active. */
static inline struct thread *program_thread(void)
{
	return CONTAINER_OF(program_context(), struct thread, context);
}

/* Has it a priority, affinity or rights that the process did not have at activation? */
bool program_has_own_state(void);
void program_wake(struct thread *t);
void program_set_name(const char name[THREAD_NAME_BYTES]);
