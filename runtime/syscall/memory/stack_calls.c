#include "syscall/memory/stack_calls.h"

#include <gnu/libc-version.h>
#include <sys/mman.h>

#include "arch/patch/object.h"
#include "arch/patch/patch.h"
#include "sched/carrier.h"
#include "sched/home.h"
#include "sched/idle.h"
#include "stack/stacks.h"
#include "syscall/call/call.h"

enum { FRAME_WORDS = 12, CALL_OPCODE = 0xe8, CALL_BYTES = 5 };
/* Too short to fault in more than a few pages. */
#define SHALLOW_TICKS clock_ticks_in(25 * MICROSECOND)

/* The program's own calls go through the same wrappers in libc, and differ from glibc's only in
 * the return address, whose place in the wrapper's frame depends on how glibc was built. */
struct wrapper {
	_Atomic uintptr_t caller; /* the last return address known to be glibc's */
	_Atomic unsigned words;	  /* up to and with the return address; 0 until known */
};

static struct wrapper mmap_wrapper, madvise_wrapper;

static bool follows_call_to(const struct object *libc, uintptr_t address, uintptr_t function)
{
	int32_t offset;

	if (address < libc->code_start + CALL_BYTES || address >= libc->code_end)
		return false;
	memcpy(&offset, (const char *)address - sizeof(offset), sizeof(offset));
	return *((const uint8_t *)address - CALL_BYTES) == CALL_OPCODE &&
	       address + offset == function;
}

static bool find_caller(struct wrapper *wrapper, const struct context *context)
{
	unsigned known = LOAD(&wrapper->words, relaxed);
	uintptr_t function, end, word;
	struct object libc;

	if (!object_find((uintptr_t)gnu_get_libc_version, &libc) ||
	    !object_function(&libc, patch_original_address(context->ip), &function, &end))
		return false;
	for (unsigned i = 0; i < (known ? known : FRAME_WORDS); i++) {
		if (USER_READ(&word, context->sp + i * sizeof(word)))
			break;
		if (!follows_call_to(&libc, word, function))
			continue;
		/* Deeper in the frame, a first match may be left over from an earlier call. */
		if (known || !i)
			STORE(&wrapper->caller, word, relaxed);
		STORE(&wrapper->words, i + 1, relaxed);
		return known || !i;
	}
	return false;
}

static bool called_by_glibc(struct wrapper *wrapper, const struct context *context)
{
	unsigned words = LOAD(&wrapper->words, relaxed);
	uintptr_t word;

	if (likely(words && !USER_READ(&word, context->sp + (words - 1) * sizeof(word)) && word &&
		   word == LOAD(&wrapper->caller, relaxed)))
		return true;
	return find_caller(wrapper, context);
}

long stack_calls_map(struct thread *self)
{
	size_t size = ALIGN_UP((size_t)ARG(self, 1), PAGE_BYTES);
	int protection = INT_ARG(self, 2);

	if (INT_ARG(self, 3) != (MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK) || ARG(self, 0) ||
	    size <= PAGE_BYTES ||
	    (protection != PROT_NONE && protection != (PROT_READ | PROT_WRITE)) ||
	    !called_by_glibc(&mmap_wrapper, &self->context))
		return 0;
	/* glibc asks for no access when it is going to open all but a guard. */
	return (long)stack_take(home_choose(self)->index, size, protection == PROT_NONE);
}

bool stack_calls_protect(struct thread *self)
{
	uintptr_t start = ARG(self, 0);
	struct stack_slot *slot = stack_find(start);

	if (!slot || !stack_awaits_guard(slot) || INT_ARG(self, 2) == PROT_NONE)
		return false;
	size_t guard = start - stack_base(slot);

	if (!guard || guard + ALIGN_UP((size_t)ARG(self, 1), PAGE_BYTES) != stack_size(slot))
		return false;
	/* An executable stack needs the real call as well. */
	return !stack_set_guard(slot, guard) && INT_ARG(self, 2) == (PROT_READ | PROT_WRITE);
}

bool stack_calls_mark(struct thread *self)
{
	struct stack_slot *slot = stack_find(ARG(self, 0));

	if (!slot || stack_base(slot) != (uintptr_t)ARG(self, 0))
		return false;
	/* A longer guard covers the marker that is there, and makes the stack an altered one. */
	return stack_set_marker(slot) && ARG(self, 1) == PAGE_BYTES;
}

/* An exiting thread gives back the depths of its stack. One that hardly ran has none. */
bool stack_calls_skip_advice(struct thread *self)
{
	uint64_t running = clock_ticks() - LOAD(&kthread_self()->switched_at, relaxed);

	if (LOAD(&self->cpu_ticks, relaxed) + running > SHALLOW_TICKS)
		return false;
	struct stack_slot *slot = stack_find(self->context.sp);

	return slot && stack_base(slot) == (uintptr_t)ARG(self, 0) &&
	       called_by_glibc(&madvise_wrapper, &self->context);
}

bool stack_calls_unmap(struct thread *self)
{
	struct stack_slot *slot = stack_find(ARG(self, 0));

	if (!slot || stack_base(slot) != (uintptr_t)ARG(self, 0) ||
	    stack_size(slot) != ALIGN_UP((size_t)ARG(self, 1), PAGE_BYTES))
		return false;
	stack_give(slot);
	monitor_notify();
	return true;
}
