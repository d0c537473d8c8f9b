/* mappings.c - the calls that change the address space, and where memory may be shared with other
 * processes. A futex anywhere else stays in user space even without the private flag, as glibc's
 * robust mutexes are. Listing too much only costs time. */
#include <sys/mman.h>
#include <sys/shm.h>

#include "base/text.h"
#include "sched/stacks.h"
#include "syscall/futex/futex.h"
#include "syscall/memory/calls.h"
#include "syscall/memory/stack_calls.h"

enum { MOST_RANGES = 1024 };

struct range {
	uintptr_t start, end;
};

/* Sorted, and apart. */
static PER_ACTIVATION struct {
	struct lock lock;
	_Atomic size_t count;
	struct range ranges[MOST_RANGES];
} shared;

/* The first range that ends after the address. */
static size_t find_locked(uintptr_t address)
{
	size_t low = 0, high = LOAD(&shared.count, relaxed);

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (shared.ranges[middle].end > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* Leaves room for `kept` ranges in place of those from `first` to before `end`. */
static void replace_locked(size_t first, size_t end, size_t kept)
{
	size_t count = LOAD(&shared.count, relaxed);

	memmove(&shared.ranges[first + kept], &shared.ranges[end],
		(count - end) * sizeof(struct range));
	STORE(&shared.count, count - (end - first) + kept, relaxed);
}

static void add(uintptr_t start, size_t size)
{
	struct range range = { start, start + ALIGN_UP(size, PAGE_BYTES) };

	lock(&shared.lock);
	size_t count = LOAD(&shared.count, relaxed), first = find_locked(start), end = first;

	while (end < count && shared.ranges[end].start < range.end)
		end++;
	if (first == end && count == MOST_RANGES) { /* merge with a neighbour */
		first = MIN(first, count - 1);
		end = first + 1;
	}
	if (first < end)
		range = (struct range){ MIN(range.start, shared.ranges[first].start),
					MAX(range.end, shared.ranges[end - 1].end) };
	replace_locked(first, end, 1);
	shared.ranges[first] = range;
	unlock(&shared.lock);
}

static void remove_within(uintptr_t start, size_t size)
{
	if (!LOAD(&shared.count, relaxed))
		return;
	lock(&shared.lock);
	size_t count = LOAD(&shared.count, relaxed), first = find_locked(start);

	first += first < count && shared.ranges[first].start < start;
	size_t end = MAX(first, find_locked(start + ALIGN_UP(size, PAGE_BYTES)));

	if (first < end)
		replace_locked(first, end, 0);
	unlock(&shared.lock);
}

bool mapping_is_shared(const void *address)
{
	if (!LOAD(&shared.count, relaxed))
		return false;
	lock(&shared.lock);
	size_t i = find_locked((uintptr_t)address);
	bool found =
		i < LOAD(&shared.count, relaxed) && shared.ranges[i].start <= (uintptr_t)address;

	unlock(&shared.lock);
	return found;
}

static void import_line(const char *line, void *unused __attribute__((unused)))
{
	uint64_t start, end;

	if (text_number(&line, 16, &start) && *line++ == '-' && text_number(&line, 16, &end) &&
	    strlen(line) >= sizeof(" rwxs") && line[4] == 's')
		add(start, end - start);
}

void mappings_import(void)
{
	if (text_read_lines("/proc/self/maps", import_line, NULL) < 0)
		add(PAGE_BYTES, INT64_MAX);
}

/* Idle stacks give way when the program is short of address space or of mappings. */
static long call_making_room(struct thread *self)
{
	long result = call_directly(self);

	if (likely(result != -ENOMEM))
		return result;
	/* Even with nothing to flush: the monitor may have made room since the call failed. */
	stacks_flush();
	return call_directly(self);
}

long call_mmap(struct thread *self)
{
	long result = stack_calls_map(self);

	if (result)
		return result;
	if (ARG(self, 3) & MAP_FIXED)
		stacks_alter(ARG(self, 0), ARG(self, 1), false);
	result = call_making_room(self);
	if (!sys_failed(result) && ARG(self, 3) & MAP_SHARED)
		add(result, ARG(self, 1));
	return result;
}

long call_munmap(struct thread *self)
{
	/* Afterwards another thread may have mapped something new there. */
	if (ARG(self, 0) % PAGE_BYTES == 0 && ARG(self, 1) > 0 && ARG(self, 1) < 1L << 46)
		remove_within(ARG(self, 0), ARG(self, 1));
	if (stack_calls_unmap(self))
		return 0;
	stacks_alter(ARG(self, 0), ARG(self, 1), false);
	return thread_syscall_to_end(self->call, self->context.args);
}

long call_mprotect(struct thread *self)
{
	if (stack_calls_protect(self))
		return 0;
	stacks_alter(ARG(self, 0), ARG(self, 1), INT_ARG(self, 2) != PROT_NONE);
	return call_making_room(self);
}

long call_madvise(struct thread *self)
{
	if (INT_ARG(self, 2) != MADV_DONTNEED)
		return call_on_range(self);
	return stack_calls_skip_advice(self) ? 0 : call_directly(self);
}

long call_on_range(struct thread *self)
{
	stacks_alter(ARG(self, 0), ARG(self, 1), false);
	return call_directly(self);
}

long call_mremap(struct thread *self)
{
	bool was_shared = mapping_is_shared(POINTER_ARG(self, 0));

	stacks_alter(ARG(self, 0), ARG(self, 1), false);
	if (ARG(self, 3) & MREMAP_FIXED)
		stacks_alter(ARG(self, 4), ARG(self, 2), false);
	long result = call_directly(self);

	if (!sys_failed(result) && was_shared)
		add(result, ARG(self, 2));
	return result;
}

long call_shmat(struct thread *self)
{
	struct shmid_ds segment = { .shm_segsz = 1UL << 40 };
	long result = call_directly(self);

	if (!sys_failed(result)) {
		sys(SYS_shmctl, ARG(self, 0), IPC_STAT, &segment);
		add(result, segment.shm_segsz);
	}
	return result;
}
