#include "base/fence.h"

#include "base/sys.h"

enum { ADVICE_DROP_LOCKED = 24 }; /* newer than the oldest supported glibc */

PER_ACTIVATION _Atomic enum fence_kind fence_kind CACHE_ALIGNED;
TABLE _Alignas(PAGE_BYTES) volatile char fence_pages[FENCE_PAGES * PAGE_BYTES];

/* The kernel does nothing for a page that is not there. The program may have called mlockall. */
static bool take_away(volatile char *within, size_t pages)
{
	*within = 0;
	return !sys(SYS_madvise, ALIGN_DOWN((uintptr_t)within, PAGE_BYTES), pages * PAGE_BYTES,
		    ADVICE_DROP_LOCKED);
}

void fences_prepare(void)
{
	if (!LOAD(&sys_is_forbidden, relaxed) && !sys(SYS_madvise, NULL, 0, ADVICE_DROP_LOCKED))
		STORE(&fence_kind, FENCES_ASYMMETRIC, relaxed);
}

void fences_make_plain(void)
{
	if (LOAD(&fence_kind, acquire) == FENCES_PLAIN)
		return;
	STORE(&fence_kind, FENCES_BECOMING_PLAIN, seq_cst);
	take_away(fence_pages, FENCE_PAGES); /* completes each light fence that saw the old kind */
	STORE(&fence_kind, FENCES_PLAIN, seq_cst);
}

bool fence_heavy(unsigned pair)
{
	atomic_thread_fence(memory_order_seq_cst);
	return LOAD(&fence_kind, acquire) == FENCES_PLAIN || take_away(fence_line(pair), 1);
}
