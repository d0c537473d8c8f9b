#include "base/fence.h"

#include <linux/membarrier.h>

#include "base/sys.h"

PER_ACTIVATION _Atomic enum fence_kind fence_kind CACHE_ALIGNED;

void fences_prepare(void)
{
	if (!sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE))
		STORE(&fence_kind, FENCES_ASYMMETRIC, relaxed);
}

bool interrupt_all_cpus(void)
{
	return !sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
}

void fences_make_plain(void)
{
	if (LOAD(&fence_kind, acquire) == FENCES_PLAIN)
		return;
	STORE(&fence_kind, FENCES_BECOMING_PLAIN, seq_cst);
	interrupt_all_cpus(); /* completes each light fence that has seen the old kind */
	STORE(&fence_kind, FENCES_PLAIN, seq_cst);
}

bool fence_heavy(void)
{
	atomic_thread_fence(memory_order_seq_cst);
	return LOAD(&fence_kind, acquire) == FENCES_PLAIN || interrupt_all_cpus();
}
