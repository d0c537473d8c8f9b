/* mappings.c - the calls that change the address space. */
#include <sys/mman.h>
#include <sys/shm.h>

#include "arch/patch/patch.h"
#include "sched/kernel/policy.h"
#include "stack/stacks.h"
#include "syscall/futex/outsiders.h"
#include "syscall/futex/shared_ranges.h"
#include "syscall/memory/calls.h"
#include "syscall/memory/stack_calls.h"

/* Newer than the oldest supported kernel headers. */
enum { ADVICE_DROP_LOCKED = 24, ADVICE_GUARD = 102 };

/* A call that may change the code in the range that it names. */
static long call_changing(struct thread *self, long (*call)(struct thread *))
{
	patch_begin_change(ARG(self, 0), ARG(self, 1), false);
	long result = call(self);

	patch_end_change(ARG(self, 0), ARG(self, 1));
	return result;
}

long call_mmap(struct thread *self)
{
	bool is_shared = ARG(self, 3) & MAP_SHARED;
	long result = stack_calls_map(self);

	if (result)
		return result;
	policy_note_mapping();
	if (is_shared && !shared_ranges_reserve())
		return -ENOMEM;
	if (ARG(self, 3) & MAP_FIXED)
		stacks_alter(ARG(self, 0), ARG(self, 1), false);
	result = ARG(self, 3) & MAP_FIXED ? call_changing(self, call_reclaiming) :
					    call_reclaiming(self);
	if (sys_failed(result))
		return result;
	shared_ranges_record(result, ARG(self, 1), is_shared);
	if (is_shared && !(ARG(self, 3) & MAP_ANONYMOUS))
		rings_note_mapping(INT_ARG(self, 4), ARG(self, 5), result);
	return result;
}

long call_munmap(struct thread *self)
{
	if (stack_calls_unmap(self))
		return 0;
	bool is_valid = ARG(self, 0) > 0 && ARG(self, 0) % PAGE_BYTES == 0 && ARG(self, 1) > 0;
	/* Afterwards another thread may have mapped something new there. */
	bool was_listed = is_valid && shared_ranges_record(ARG(self, 0), ARG(self, 1), false);

	policy_note_mapping();
	stacks_alter(ARG(self, 0), ARG(self, 1), false);
	patch_begin_change(ARG(self, 0), ARG(self, 1), true);
	long result = thread_syscall_to_end(self->call, self->context.args);

	patch_end_change(ARG(self, 0), ARG(self, 1));
	if (!result && was_listed)
		early_rings_note_unmapping((struct span){
			ARG(self, 0),
			ALIGN_UP((uintptr_t)ARG(self, 0) + ARG(self, 1), PAGE_BYTES) });
	if (result && was_listed && !shared_ranges_reread())
		shared_ranges_record(ARG(self, 0), ARG(self, 1), true);
	return result;
}

long call_mprotect(struct thread *self)
{
	if (stack_calls_protect(self))
		return 0;
	policy_note_mapping();
	stacks_alter(ARG(self, 0), ARG(self, 1), INT_ARG(self, 2) != PROT_NONE);
	return call_changing(self, call_reclaiming);
}

long call_madvise(struct thread *self)
{
	if (INT_ARG(self, 2) == ADVICE_GUARD && stack_calls_mark(self))
		return 0;
	if (INT_ARG(self, 2) != MADV_DONTNEED)
		return call_on_range(self);
	return stack_calls_skip_advice(self) ? 0 : call_changing(self, call_directly);
}

long call_on_range(struct thread *self)
{
	bool drops_pages = self->call == SYS_madvise && (INT_ARG(self, 2) == ADVICE_DROP_LOCKED ||
							 INT_ARG(self, 2) == ADVICE_GUARD);

	stacks_alter(ARG(self, 0), ARG(self, 1), false);
	if (drops_pages || self->call == SYS_pkey_mprotect)
		return call_changing(self, call_reclaiming);
	return call_reclaiming(self);
}

long call_mremap(struct thread *self)
{
	bool was_shared = mapping_is_shared(POINTER_ARG(self, 0));

	if (was_shared && !shared_ranges_reserve())
		return -ENOMEM;
	stacks_alter(ARG(self, 0), ARG(self, 1), false);
	if (ARG(self, 3) & MREMAP_FIXED) {
		stacks_alter(ARG(self, 4), ARG(self, 2), false);
		patch_begin_change(ARG(self, 4), ARG(self, 2), false);
	}
	long result = call_changing(self, call_reclaiming);

	if (ARG(self, 3) & MREMAP_FIXED)
		patch_end_change(ARG(self, 4), ARG(self, 2));
	if (!sys_failed(result))
		shared_ranges_record(result, ARG(self, 2), was_shared);
	return result;
}

long call_shmat(struct thread *self)
{
	struct shmid_ds segment = { .shm_segsz = 1UL << 40 };
	long result = shared_ranges_reserve() ? call_reclaiming(self) : -ENOMEM;

	if (!sys_failed(result)) {
		sys(SYS_shmctl, ARG(self, 0), IPC_STAT, &segment);
		shared_ranges_record(result, segment.shm_segsz, true);
	}
	return result;
}
