/* rseq.h - restartable sequences. An area belongs to a kernel thread, so virtual threads have none.
 *
 * Programs read __rseq_size once and rely on it for every later thread, so glibc's area is given up
 * at start. Its place in the kernel stays taken: some programs ignore the size and try to register,
 * and they expect the refusal that glibc's area brings. */
#pragma once

#include "base/base.h"

/* At start, in a process that may activate. */
void rseq_retire(void);
/* In a forked child, whose kernel thread may have had no area. */
void rseq_hold_place(void);
/* The result of the program's own rseq call, while weft is active. */
long rseq_refusal(void);
