/* rseq.h - restartable sequences. The kernel keeps one area for each kernel thread.
 *
 * A thread's registration moves with it. That is exact because a sequence holds no syscall, so a
 * switch inside one begins with a real signal, for which the kernel aborts it. */
#pragma once

#include "base/base.h"

struct rseq_registration {
	uintptr_t area;
	uint32_t size, signature;
};

/* At start, with the values that glibc publishes. */
void rseq_describe_libc(ptrdiff_t offset, unsigned size);
/* What glibc registers for the thread with this TLS base. Its area is 0 if glibc registers none. */
struct rseq_registration rseq_of_libc(uintptr_t tls);
/* Is some area registered for this kernel thread? */
bool rseq_is_taken(void);
void rseq_attach(const struct rseq_registration *own);
/* Likewise for an area that may hold anything. */
void rseq_attach_afresh(const struct rseq_registration *own);
/* This writes to the area: call it before the thread can run elsewhere or lose its memory. */
long rseq_detach(const struct rseq_registration *own);
