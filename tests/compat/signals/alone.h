/* For cases about a process whose other threads have ended. */
#pragma once
#include "check.h"
#include <sched.h>

/* This needs a single thread. One lingers in the kernel for a moment after it has been joined. */
static inline void prove_alone(long (*unshare_by)(int flags))
{
	for (long began = now_ms(); unshare_by(CLONE_THREAD); sleep_ms(1))
		CHECK(now_ms() - began, <, 4000);
}
