/* waits.h - samples what the kernel threads of a process wait for, sorted by what weft could do
 * about it. */
#pragma once

#include "process/proc.h"

enum wait_kind {
	WAITS_FOR_THREAD, /* a futex: the waker would switch to it in user space */
	WAITS_FOR_EVENT,  /* a socket, a pipe or a time: weft would park it */
	WAITS_IN_KERNEL,  /* a page, a file or another process: it would keep a kernel thread */
	WAIT_KINDS,
};

struct wait_samples {
	GHashTable *by_thread; /* from an id to an array of WAIT_KINDS counts, each unsigned */
	bool was_denied;       /* so only waits for the disk were told from the rest */
};

/* Returns when the monotonic clock reaches `deadline`, or the process ends. */
struct wait_samples waits_sample(pid_t pid, int handle, int64_t deadline);
