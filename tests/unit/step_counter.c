/* step_counter.c - linked into the checked build of the runtime, whose every basic block calls it.
 * The tests of growth count these steps, which a busy machine does not change as it does times. */
#include "base/base.h"

EXPORTED _Atomic uint64_t *_Atomic weft_steps_into;

void count_step(void) __asm__("__sanitizer_cov_trace_pc");

void count_step(void)
{
	_Atomic uint64_t *steps = LOAD(&weft_steps_into, relaxed);

	if (unlikely(steps))
		FETCH(add, steps, 1, relaxed);
}
