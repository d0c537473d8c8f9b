/* rseq.h - restartable sequences. The kernel keeps one area for each kernel thread.
 *
 * Programs read __rseq_size once and rely on it for every later thread, so glibc's area is given up
 * at start. Its place in the kernel stays taken: some programs ignore the size and try to register,
 * and they expect the refusal that glibc's area brings.
 *
 * Where glibc had no area, a thread may register its own, which then moves with it. That is exact
 * because a sequence holds no syscall, so a switch inside one begins with a real signal, for which
 * the kernel aborts it. */
#pragma once

#include "base/base.h"

struct rseq_registration {
	uintptr_t area;
	uint32_t size, signature;
};

/* At start, in a process that may activate. */
void rseq_retire(void);
/* In a forked child, whose kernel thread may have had no area. */
void rseq_hold_place(void);
/* True if glibc had an area, and so the program can have none. */
bool rseq_is_retired(void);
/* At activation: has the program registered an area for this kernel thread? */
bool rseq_is_programs(void);
void rseq_attach(const struct rseq_registration *own);
/* This writes to the area: call it before the thread can run elsewhere or lose its memory. */
void rseq_detach(const struct rseq_registration *own);
