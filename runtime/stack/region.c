#include "stack/region.h"

#include <sys/mman.h>

#include "base/lock.h"
#include "base/memory.h"
#include "base/sys.h"
#include "numa/topology.h"

enum { USUAL_MOST_MAPPINGS = 65530 };

#define REGION_FLAGS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK)

PER_ACTIVATION_TABLE struct stack_region stack_regions[MOST_REGIONS];

static PER_ACTIVATION struct {
	LOCK(stack_regions) lock;
	_Atomic uint32_t version; /* odd while `sorted` changes */
	_Atomic uint32_t count;
	uint32_t records_used; /* the rest of `stack_regions` is untouched */
	_Atomic uint32_t separate_stacks, most_separate_stacks;
	_Atomic uint32_t with_gaps; /* regions that have abandoned slots */
	_Atomic uint16_t sorted[MOST_REGIONS];
} table CACHE_ALIGNED;

static struct stack_region *region_at(uint32_t rank)
{
	return &stack_regions[LOAD(&table.sorted[rank], relaxed)];
}

/* The rank of the first region that ends after the address. */
static uint32_t rank_of(uintptr_t address, uint32_t count)
{
	uint32_t low = 0, high = count;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (LOAD(&region_at(middle)->end, relaxed) > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

static struct stack_region *first_overlap(uintptr_t start, uintptr_t end)
{
	for (unsigned attempts = 0;; backoff(&attempts)) {
		/* Acquire pairs with the release in end_change(), the fence with begin_change(). */
		uint32_t version = LOAD(&table.version, acquire);
		uint32_t count = LOAD(&table.count, relaxed), rank = rank_of(start, count);
		struct stack_region *region = rank < count ? region_at(rank) : NULL;

		if (region && LOAD(&region->start, relaxed) >= end)
			region = NULL;
		atomic_thread_fence(memory_order_acquire);
		if (version % 2 == 0 && LOAD(&table.version, relaxed) == version)
			return region;
	}
}

static struct stack_slot *find_slot_in_use(uintptr_t address)
{
	struct stack_region *region = first_overlap(address, address + 1);
	struct stack_slot *slot = region ? region_slot_at(region, address) : NULL;

	return slot && slot_is_in_use(slot) ? slot : NULL;
}

/* An address in use keeps its region alive, unless it is somebody else's, in a gap. */
struct stack_slot *regions_find_slot(uintptr_t address)
{
	if (likely(!LOAD(&table.with_gaps, seq_cst)))
		return find_slot_in_use(address);
	lock(&table.lock);
	struct stack_slot *slot = find_slot_in_use(address);

	unlock(&table.lock);
	return slot;
}

void regions_visit(uintptr_t start, uintptr_t end,
		   void (*each)(struct stack_region *, uintptr_t, uintptr_t))
{
	if (likely(!first_overlap(start, end)))
		return;
	lock(&table.lock);
	uint32_t count = LOAD(&table.count, relaxed);

	for (uint32_t rank = rank_of(start, count); rank < count; rank++) {
		struct stack_region *region = region_at(rank);
		uintptr_t first = LOAD(&region->start, relaxed), last = LOAD(&region->end, relaxed);

		if (first >= end)
			break;
		each(region, MAX(start, first), MIN(end, last));
	}
	unlock(&table.lock);
}

static uint32_t begin_change(void)
{
	lock(&table.lock);
	FETCH(add, &table.version, 1, relaxed);
	/* Pairs with the fence in first_overlap(): whoever sees a change sees the odd version. */
	atomic_thread_fence(memory_order_release);
	return LOAD(&table.count, relaxed);
}

static void end_change(uint32_t count)
{
	STORE(&table.count, count, relaxed);
	FETCH(add, &table.version, 1, release);
	unlock(&table.lock);
}

static struct stack_region *enter(const struct stack_region *model)
{
	uint32_t count = begin_change(), index = 0;

	if (count == MOST_REGIONS) {
		end_change(count);
		return NULL;
	}
	uint32_t rank = rank_of(LOAD(&model->start, relaxed), count);

	while (LOAD(&stack_regions[index].end, relaxed))
		index++;
	stack_regions[index] = *model;
	table.records_used = MAX(table.records_used, index + 1);
	for (uint32_t i = count; i > rank; i--)
		STORE(&table.sorted[i], LOAD(&table.sorted[i - 1], relaxed), relaxed);
	STORE(&table.sorted[rank], index, relaxed);
	end_change(count + 1);
	return &stack_regions[index];
}

static void leave(struct stack_region *region)
{
	uint32_t count = begin_change() - 1;

	for (uint32_t i = rank_of(LOAD(&region->start, relaxed), count); i < count; i++)
		STORE(&table.sorted[i], LOAD(&table.sorted[i + 1], relaxed), relaxed);
	STORE(&region->pool, NULL, relaxed);
	STORE(&region->end, 0, relaxed);
	end_change(count);
}

long region_reset(struct stack_region *region, uintptr_t start, size_t size)
{
	long result = sys(SYS_mmap, start, size, region->dense ? PROT_READ | PROT_WRITE : PROT_NONE,
			  REGION_FLAGS | MAP_FIXED, -1, 0);

	if (sys_failed(result))
		return result;
	/* Before Linux 6.7, MAP_STACK does not keep huge pages away. */
	if (!region->dense)
		sys(SYS_madvise, start, size, MADV_NOHUGEPAGE);
	topology_bind(region->node, (void *)start, size);
	return 0;
}

/* Returns the address, and may lower `count`. */
static uintptr_t reserve(size_t slot_size, uint32_t *count)
{
	for (; *count; *count /= 2) {
		long start =
			sys(SYS_mmap, NULL, *count * slot_size, PROT_NONE, REGION_FLAGS, -1, 0);

		if (sys_failed(start))
			continue;
		/* This fails after mlockall(MCL_FUTURE), when unused slots would be resident. */
		if (!sys(SYS_madvise, start, PAGE_BYTES, MADV_DONTNEED))
			return start;
		sys(SYS_munmap, start, *count * slot_size);
		break;
	}
	return 0;
}

/* A stack takes two mappings, and a quarter of them is left to the program. Where there may be
 * millions, they would cost too much. */
void regions_set_most_mappings(uint64_t most)
{
	most = MIN(most ? most : USUAL_MOST_MAPPINGS, USUAL_MOST_MAPPINGS);
	STORE(&table.most_separate_stacks, most * 3 / 4 / 2, relaxed);
}

struct stack_region *region_create(unsigned node, size_t slot_size, uint32_t count)
{
	long left = (long)LOAD(&table.most_separate_stacks, relaxed) -
		    LOAD(&table.separate_stacks, relaxed);

	if (left > 0)
		count = MIN(count, left);
	uintptr_t start = reserve(slot_size, &count);

	if (!start)
		return NULL;
	struct stack_region *region = NULL;
	struct stack_region model = {
		.start = start,
		.end = start + count * slot_size,
		.slot_size = slot_size,
		.slots = memory_alloc(count * sizeof(struct stack_slot)),
		.node = node,
		.count = count,
		.dense = left <= 0 && !sys(SYS_madvise, start, 0, ADVICE_GUARD_INSTALL),
	};

	/* The kernel may have chosen the gap that another region's abandoned slots left. */
	if (model.slots && !first_overlap(start, start + count * slot_size) &&
	    !region_reset(&model, start, count * slot_size))
		region = enter(&model);
	if (!region) {
		memory_free(model.slots, count * sizeof(struct stack_slot));
		sys(SYS_munmap, start, count * slot_size);
	} else if (!region->dense) {
		FETCH(add, &table.separate_stacks, count, relaxed);
	}
	return region;
}

static bool is_idle(const struct stack_slot *slot)
{
	uint8_t state = LOAD(&slot->state, relaxed);

	return state == SLOT_COLD || state == SLOT_WARM;
}

static void unmap_idle(const struct stack_region *region)
{
	for (uint32_t first = 0, end; first < region->count; first = end + 1) {
		for (end = first; end < region->count && is_idle(&region->slots[end]); end++)
			continue;
		if (first < end)
			sys(SYS_munmap, region->start + first * region->slot_size,
			    (end - first) * region->slot_size);
	}
}

/* A region has a pool only while it is whole. */
void regions_unmap_idle(void)
{
	for (uint32_t i = 0; i < table.records_used; i++)
		if (LOAD(&stack_regions[i].pool, relaxed))
			unmap_idle(&stack_regions[i]);
}

void region_destroy(struct stack_region *region)
{
	const struct stack_region gone = *region;

	/* First, since the kernel may give the addresses to somebody else at once. */
	leave(region);
	FETCH(sub, &table.with_gaps, gone.has_gaps, seq_cst);
	unmap_idle(&gone);
	memory_free(gone.slots, gone.count * sizeof(struct stack_slot));
	if (!gone.dense)
		FETCH(sub, &table.separate_stacks, gone.count, relaxed);
}

bool region_abandon(struct stack_region *region, uintptr_t start, size_t size)
{
	lock(&table.lock);
	FETCH(add, &table.with_gaps, !region->has_gaps, seq_cst);
	region->has_gaps = true;
	unlock(&table.lock);
	return !sys(SYS_munmap, start, size);
}

long region_guard(struct stack_region *region, uintptr_t start, size_t size)
{
	/* Markers are refused in locked memory. */
	if (region->dense && !sys(SYS_madvise, start, size, ADVICE_GUARD_INSTALL))
		return 0;
	return sys(SYS_mprotect, start, size, PROT_NONE);
}

void region_unguard(struct stack_region *region, uintptr_t start, uintptr_t end)
{
	if (region->dense)
		sys(SYS_madvise, start, end - start, ADVICE_GUARD_REMOVE);
}

long region_open(struct stack_region *region, uintptr_t base, size_t guard)
{
	if (region->dense)
		return guard ? region_guard(region, base, guard) : 0;
	return sys(SYS_mprotect, base + guard, region->slot_size - guard, PROT_READ | PROT_WRITE);
}
