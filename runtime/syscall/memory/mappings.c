/* mappings.c - the calls that change the address space, and where memory may be shared with other
 * processes. A futex anywhere else stays in user space even without the private flag, as glibc's
 * robust mutexes are. Listing too much only costs time, but the answer for a word must not change
 * while it is mapped. So a range that mremap or shmdt has left stays listed until it is reused. */
#include <sys/mman.h>
#include <sys/shm.h>

#include "arch/patch/patch.h"
#include "base/memory.h"
#include "base/text.h"
#include "stack/stacks.h"
#include "syscall/futex/futex.h"
#include "syscall/futex/outsiders.h"
#include "syscall/memory/calls.h"
#include "syscall/memory/stack_calls.h"

/* Room is made before a call, for its own change and for those of calls that run beside it. */
enum { SPARE_RANGES = 128 };
/* Newer than the oldest supported kernel headers. */
enum { ADVICE_DROP_LOCKED = 24, ADVICE_GUARD = 102 };

struct range {
	uintptr_t start, end;
};

/* Sorted, and not touching. The array's free part lies at the last change, as the next is near. */
static PER_ACTIVATION struct {
	LOCK(mappings) lock;
	_Atomic size_t count;
	size_t gap, gap_size;
	struct range *ranges;
} shared;

static struct range *range_locked(size_t index)
{
	ASSERT_LOCKED(&shared.lock);
	return &shared.ranges[index < shared.gap ? index : index + shared.gap_size];
}

/* The first range that ends after the address. */
static size_t find_locked(uintptr_t address)
{
	ASSERT_LOCKED(&shared.lock);
	size_t low = 0, high = LOAD(&shared.count, relaxed);

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (range_locked(middle)->end > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

static bool make_room_locked(void)
{
	ASSERT_LOCKED(&shared.lock);
	size_t count = LOAD(&shared.count, relaxed), capacity = 2 * (count + SPARE_RANGES);

	if (shared.gap_size >= SPARE_RANGES)
		return true;
	struct range *ranges = memory_alloc(capacity * sizeof(*ranges));

	if (!ranges)
		return false;
	for (size_t i = 0; i < count; i++)
		ranges[i] = *range_locked(i);
	memory_free(shared.ranges, (count + shared.gap_size) * sizeof(*ranges));
	shared.ranges = ranges;
	shared.gap = count;
	shared.gap_size = capacity - count;
	return true;
}

static bool make_room(void)
{
	lock(&shared.lock);
	bool made = make_room_locked();

	unlock(&shared.lock);
	return made;
}

/* Puts `count` ranges in place of those from `first` to before `end`, if they fit. */
static void replace_locked(size_t first, size_t end, const struct range *ranges, size_t count)
{
	ASSERT_LOCKED(&shared.lock);
	if (count > shared.gap_size + (end - first) || (!count && first == end))
		return;
	for (; shared.gap < end; shared.gap++)
		shared.ranges[shared.gap] = shared.ranges[shared.gap + shared.gap_size];
	for (; shared.gap > end; shared.gap--)
		shared.ranges[shared.gap - 1 + shared.gap_size] = shared.ranges[shared.gap - 1];
	memcpy(&shared.ranges[first], ranges, count * sizeof(*ranges));
	shared.gap = first + count;
	shared.gap_size += end - first - count;
	FETCH(add, &shared.count, count - (end - first), relaxed);
}

/* Records what a range now holds. Returns true if it held or touched shared memory. */
static bool record(uintptr_t start, size_t size, bool is_shared)
{
	if (!is_shared && !LOAD(&shared.count, relaxed))
		return false;
	struct range range = { start, start + ALIGN_UP(size, PAGE_BYTES) }, whole = range, kept[2];
	size_t kept_count = 0;

	lock(&shared.lock);
	make_room_locked();
	size_t first = find_locked(start ? start - 1 : 0), end = first;

	for (; end < LOAD(&shared.count, relaxed) && range_locked(end)->start <= range.end; end++)
		whole = (struct range){ MIN(whole.start, range_locked(end)->start),
					MAX(whole.end, range_locked(end)->end) };
	if (is_shared)
		kept[kept_count++] = whole;
	if (!is_shared && whole.start < range.start)
		kept[kept_count++] = (struct range){ whole.start, range.start };
	if (!is_shared && whole.end > range.end)
		kept[kept_count++] = (struct range){ range.end, whole.end };
	replace_locked(first, end, kept, kept_count);
	unlock(&shared.lock);
	return first < end;
}

bool mapping_is_shared(const void *address)
{
	if (!LOAD(&shared.count, relaxed))
		return false;
	lock(&shared.lock);
	size_t i = find_locked((uintptr_t)address);
	bool found =
		i < LOAD(&shared.count, relaxed) && range_locked(i)->start <= (uintptr_t)address;

	unlock(&shared.lock);
	return found;
}

static bool ends_with(const char *text, const char *end)
{
	size_t length = strlen(text), wanted = strlen(end);

	return length >= wanted && !memcmp(text + length - wanted, end, wanted);
}

static void import_line(const char *line, void *has_ring)
{
	uint64_t start, end;

	if (!text_number(&line, 16, &start) || *line++ != '-' || !text_number(&line, 16, &end) ||
	    strlen(line) < sizeof(" rwxs") || line[4] != 's')
		return;
	record(start, end - start, true);
	*(bool *)has_ring |= ends_with(line, "[io_uring]");
}

void mappings_import(void)
{
	bool has_ring = false;

	if (text_read_lines("/proc/self/maps", import_line, &has_ring) < 0)
		record(PAGE_BYTES, INT64_MAX, true);
	if (has_ring)
		outsider_stays(OUTSIDER_POSSIBLE);
}

/* A call that may change the code in the range that it names. */
static long call_changing(struct thread *self, long (*call)(struct thread *))
{
	patch_begin_change(ARG(self, 0), ARG(self, 1), false);
	long result = call(self);

	patch_end_change();
	return result;
}

long call_mmap(struct thread *self)
{
	bool is_shared = ARG(self, 3) & MAP_SHARED;
	long result = stack_calls_map(self);

	if (result)
		return result;
	if (is_shared && !make_room())
		return -ENOMEM;
	if (ARG(self, 3) & MAP_FIXED)
		stacks_alter(ARG(self, 0), ARG(self, 1), false);
	result = ARG(self, 3) & MAP_FIXED ? call_changing(self, call_with_room) :
					    call_with_room(self);
	if (sys_failed(result))
		return result;
	record(result, ARG(self, 1), is_shared);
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
	bool was_listed = is_valid && record(ARG(self, 0), ARG(self, 1), false), has_ring = false;

	stacks_alter(ARG(self, 0), ARG(self, 1), false);
	patch_begin_change(ARG(self, 0), ARG(self, 1), true);
	long result = thread_syscall_to_end(self->call, self->context.args);

	patch_end_change();
	if (result && was_listed && text_read_lines("/proc/self/maps", import_line, &has_ring) < 0)
		record(ARG(self, 0), ARG(self, 1), true);
	return result;
}

long call_mprotect(struct thread *self)
{
	if (stack_calls_protect(self))
		return 0;
	stacks_alter(ARG(self, 0), ARG(self, 1), INT_ARG(self, 2) != PROT_NONE);
	return call_changing(self, call_with_room);
}

long call_madvise(struct thread *self)
{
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
		return call_changing(self, call_with_room);
	return call_with_room(self);
}

long call_mremap(struct thread *self)
{
	bool was_shared = mapping_is_shared(POINTER_ARG(self, 0));

	if (was_shared && !make_room())
		return -ENOMEM;
	stacks_alter(ARG(self, 0), ARG(self, 1), false);
	if (ARG(self, 3) & MREMAP_FIXED) {
		stacks_alter(ARG(self, 4), ARG(self, 2), false);
		patch_begin_change(ARG(self, 4), ARG(self, 2), false);
	}
	long result = call_changing(self, call_with_room);

	if (ARG(self, 3) & MREMAP_FIXED)
		patch_end_change();
	if (!sys_failed(result))
		record(result, ARG(self, 2), was_shared);
	return result;
}

long call_shmat(struct thread *self)
{
	struct shmid_ds segment = { .shm_segsz = 1UL << 40 };
	long result = make_room() ? call_with_room(self) : -ENOMEM;

	if (!sys_failed(result)) {
		sys(SYS_shmctl, ARG(self, 0), IPC_STAT, &segment);
		record(result, segment.shm_segsz, true);
	}
	return result;
}
