/* brief_call.h - an attempt at a call that has no flag against waiting. Setting O_NONBLOCK for it
 * would show to whoever shares the file. So the pool makes the blocking call, and is interrupted if
 * that stalls: the kernel then reports what was done, as it does for a signal. */
#pragma once

#include "syscall/file/io_call.h"

struct brief_call {
	long number;
	const long *args;
	/* The file that may stall the call, a second file or NULL, and their places in `args`. */
	struct io_call *end, *other;
	int end_index, other_index;
	bool (*stalls)(struct io_call *end); /* NULL: whenever it takes a while */
	bool cut;			     /* afterwards: the kernel might have done more */
};

/* From a fiber, with the files busy. Returns -EAGAIN if it was cut before it did anything. */
long brief_call(struct brief_call *brief);
