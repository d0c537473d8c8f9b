/* rseq.h - restartable sequences. An area belongs to a kernel thread, so virtual threads have none.
 *
 * Programs read __rseq_size once and rely on it for every later thread, so glibc's area is given up
 * at start. Its place in the kernel stays taken: some programs ignore the size and try to register,
 * and they expect the refusal that glibc's area brings. Where glibc had no area, a thread that
 * registers its own is promoted. */
#pragma once

#include "base/base.h"

/* At start, in a process that may activate. */
void rseq_retire(void);
/* In a forked child, whose kernel thread may have had no area. */
void rseq_hold_place(void);
/* The error for every rseq call of the program's while weft is active, or 0 if it may have areas.
 */
long rseq_refusal(void);
/* At activation: has the program registered an area for this kernel thread? */
bool rseq_is_programs(void);
/* After a promoted thread's rseq call has succeeded. */
void rseq_note_call(const long args[6]);
/* Before a thread's memory may be freed: its kernel thread outlives it, and would write there. */
void rseq_end_thread(void);
