/* checkers.h - what the sanitizers and valgrind must be told, since they see none of this library's
 * atomics or stack switches. Under any of them weft is dormant.
 *
 * ThreadSanitizer hears only of the ordering that the API promises. That of the API's own locks
 * would hide races in the program. */
#pragma once

#include "base/base.h"

#define CHECKER(name) __asm__(name) __attribute__((weak))

void tsan_release(const void *object) CHECKER("__tsan_release");
void tsan_acquire(const void *object) CHECKER("__tsan_acquire");
void asan_unpoison(const void *start, size_t size) CHECKER("__asan_unpoison_memory_region");

static inline bool checks_races(void)
{
	return unlikely(tsan_release);
}

static inline bool is_sanitized(void)
{
	return unlikely((uintptr_t)tsan_release | (uintptr_t)asan_unpoison);
}

/* What the calling thread has done so far precedes what follows an order_after() of the object. */
static inline void order_before(const void *object)
{
	if (checks_races())
		tsan_release(object);
}

static inline void order_after(const void *object)
{
	if (checks_races())
		tsan_acquire(object);
}

static inline void order_both_ways(const void *object)
{
	order_after(object);
	order_before(object);
}

/* A sanitizer's frames are larger, and its reports need room. */
static inline size_t checked_stack_size(size_t size)
{
	return is_sanitized() ? size + MIN(3 * size, 64 * MIB) : size;
}

/* Around malloc and free, which count as writes, though the blocks are guarded by unseen locks. */
void checkers_ignore_writes(bool ignore);
/* ThreadSanitizer holds a signal's handler back until the thread next calls libc. */
void checkers_run_handlers(void);

/* A generator's stack. */
struct checked_stack {
	const void *bottom, *caller_bottom;
	size_t size, caller_size;
	void *fiber, *caller_fiber;
	uintptr_t valgrind_id;
};

void checked_stack_open(struct checked_stack *stack, const void *bottom, size_t size);
void checked_stack_close(struct checked_stack *stack);
/* The rest is for a sanitized program. These two stand for arch_hand_over(). */
int checked_stack_enter(struct checked_stack *stack, void **from, void *to, int value);
int checked_stack_leave(struct checked_stack *stack, void **from, void *to, int value,
			bool for_good);
/* The first thing to run on the stack. */
void checked_stack_begin(struct checked_stack *stack);
