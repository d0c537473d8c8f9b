#include "api/host/checkers.h"

#include <time.h>

#include "arch/handover.h"

enum { VALGRIND_ADD_STACK = 0x1501, VALGRIND_REMOVE_STACK = 0x1502 };

void tsan_begin_ignoring(const char *file, int line) CHECKER("AnnotateIgnoreWritesBegin");
void tsan_end_ignoring(const char *file, int line) CHECKER("AnnotateIgnoreWritesEnd");
void *tsan_current_fiber(void) CHECKER("__tsan_get_current_fiber");
void *tsan_new_fiber(unsigned flags) CHECKER("__tsan_create_fiber");
void tsan_free_fiber(void *fiber) CHECKER("__tsan_destroy_fiber");
void tsan_switch_to(void *fiber, unsigned flags) CHECKER("__tsan_switch_to_fiber");
void asan_begin_switch(void **frames, const void *bottom, size_t size)
	CHECKER("__sanitizer_start_switch_fiber");
void asan_end_switch(void *frames, const void **old_bottom, size_t *old_size)
	CHECKER("__sanitizer_finish_switch_fiber");
void lsan_add_roots(const void *start, size_t size) CHECKER("__lsan_register_root_region");
void lsan_remove_roots(const void *start, size_t size) CHECKER("__lsan_unregister_root_region");

void checkers_ignore_writes(bool ignore)
{
	(ignore ? tsan_begin_ignoring : tsan_end_ignoring)(__FILE__, __LINE__);
}

void checkers_run_handlers(void)
{
	if (checks_races())
		time(NULL);
}

void checked_stack_open(struct checked_stack *stack, const void *bottom, size_t size)
{
	*stack = (struct checked_stack){
		.bottom = bottom,
		.size = size,
		.fiber = checks_races() ? tsan_new_fiber(0) : NULL,
		.valgrind_id = arch_ask_valgrind(VALGRIND_ADD_STACK, (uintptr_t)bottom,
						 (uintptr_t)bottom + size - 1),
	};
	if (lsan_add_roots)
		lsan_add_roots(bottom, size);
}

void checked_stack_close(struct checked_stack *stack)
{
	arch_ask_valgrind(VALGRIND_REMOVE_STACK, stack->valgrind_id, 0);
	if (stack->fiber)
		tsan_free_fiber(stack->fiber);
	if (lsan_remove_roots)
		lsan_remove_roots(stack->bottom, stack->size);
	if (asan_unpoison) /* frames that were dropped have left their marks */
		asan_unpoison(stack->bottom, stack->size);
}

int checked_stack_enter(struct checked_stack *stack, void **from, void *to, int value)
{
	void *frames = NULL;

	if (stack->fiber) {
		stack->caller_fiber = tsan_current_fiber();
		tsan_switch_to(stack->fiber, 0);
		return arch_hand_over(from, to, value);
	}
	asan_begin_switch(&frames, stack->bottom, stack->size);
	value = arch_hand_over(from, to, value);
	asan_end_switch(frames, NULL, NULL);
	return value;
}

int checked_stack_leave(struct checked_stack *stack, void **from, void *to, int value,
			bool for_good)
{
	void *frames = NULL;

	if (stack->fiber) {
		tsan_switch_to(stack->caller_fiber, 0);
		return arch_hand_over(from, to, value);
	}
	asan_begin_switch(for_good ? NULL : &frames, stack->caller_bottom, stack->caller_size);
	value = arch_hand_over(from, to, value);
	asan_end_switch(frames, &stack->caller_bottom, &stack->caller_size);
	return value;
}

void checked_stack_begin(struct checked_stack *stack)
{
	if (!stack->fiber)
		asan_end_switch(NULL, &stack->caller_bottom, &stack->caller_size);
}
