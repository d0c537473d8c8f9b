/* prctl.h - the options of arch_prctl. Each function takes the calling thread's registers. */
#pragma once

#include "arch/context.h"

/* False for an option that may set something in the kernel thread, unknown to the runtime. */
bool arch_prctl_is_known(const struct context *caller);
/* True, with the result, if the kernel must not get the call. */
bool arch_prctl_answer(struct context *caller, long *result);
/* After the kernel has granted the call. */
void arch_prctl_note(struct context *caller);
