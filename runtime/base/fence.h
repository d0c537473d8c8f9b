/* fence.h - a pair of full fences, of which the frequent side costs one plain store.
 *
 * That store goes to a page which the rare side has the kernel take away. The kernel frees no page
 * until every store to it is complete, and with such a store all that came before. A later one
 * faults, which is a fence. This holds whether the kernel interrupts the other CPUs or not, and
 * unlike membarrier it needs no registration, which a forked child would inherit.
 *
 * Under a seccomp filter, which may forbid the call, both are plain fences. */
#pragma once

#include "arch/instructions.h"
#include "base/base.h"

enum fence_kind { FENCES_PLAIN, FENCES_BECOMING_PLAIN, FENCES_ASYMMETRIC };
enum { FENCE_PAGES = 16 };

extern _Atomic enum fence_kind fence_kind;
extern volatile char fence_pages[FENCE_PAGES * PAGE_BYTES];

/* At activation. */
void fences_prepare(void);
/* Before a seccomp filter comes. */
void fences_make_plain(void);
/* Pairs with the light fences of the same number. False if it has failed, and ordered nothing. */
bool fence_heavy(unsigned pair);

/* Each pair has a cache line of its own, and shares its page with few. */
static inline volatile char *fence_line(unsigned pair)
{
	return &fence_pages[pair * (PAGE_BYTES + 64) % sizeof(fence_pages)];
}

static inline void fence_light(unsigned pair)
{
	atomic_signal_fence(memory_order_seq_cst);
	if (likely(LOAD(&fence_kind, relaxed) == FENCES_ASYMMETRIC))
		*fence_line(pair) = 0;
	else
		atomic_thread_fence(memory_order_seq_cst);
	atomic_signal_fence(memory_order_seq_cst);
}
