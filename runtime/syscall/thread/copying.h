/* copying.h - holds the runtime still while the kernel copies the process, and only that long.
 * With CLONE_VFORK the clone returns much later, so another kernel thread holds the locks. */
#pragma once

#include "sched/thread.h"

struct copying {
	_Atomic bool
		*made; /* in a page shared with the child; NULL if the caller holds the locks */
	_Atomic bool locked, returned, unlocked;
};

/* From a fiber, with a zeroed record. One copy is made at a time. */
void copying_begin(struct copying *copying, bool returns_late);
void copying_end(struct copying *copying);
/* The child's first step, with the record's `made`. */
void copying_report(_Atomic bool *made);
