/* libc_rseq.h - the rseq area that glibc registers for each of its threads.
 *
 * To move a registration takes two syscalls a switch. So this one *rests* until the program has the
 * means to find the area: the kernel does not know it, and it names no CPU. glibc then asks the
 * vDSO for the CPU, and registers nothing for a new thread. That thread is owed a registration all
 * the same, from its set_robust_list on, which glibc calls right after that step.
 *
 * Only a thread itself changes its state. */
#pragma once

#include "sched/thread.h"

enum libc_rseq {
	LIBC_RSEQ_NONE,
	LIBC_RSEQ_EXPECTED, /* its creator has one, and glibc may yet start it */
	LIBC_RSEQ_HELD,	    /* it rests unless `has_rseq` is set */
};

/* Set for good, and inherited by a forked child. */
extern _Atomic bool libc_rseq_is_wanted;

/* At activation. False if the kernel thread has some other area, which must stay with it. */
bool libc_rseq_import(struct thread *first);
/* The registration if it rests. Otherwise its area is 0. */
struct rseq_registration libc_rseq_resting(struct thread *self);
/* Makes it live, wanted or not. */
void libc_rseq_attach(struct thread *self);
/* Makes it live if it is wanted, and lets it rest if not. */
void libc_rseq_settle(struct thread *self);
/* A private call, once it is wanted. Afterwards no thread runs the program while its area rests. */
long libc_rseq_settle_all(struct thread *self);

static inline void libc_rseq_inherit(struct thread *child, const struct thread *parent)
{
	child->task.libc_rseq = parent->task.libc_rseq ? LIBC_RSEQ_EXPECTED : LIBC_RSEQ_NONE;
}
