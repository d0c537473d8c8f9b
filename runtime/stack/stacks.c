#include "stack/stacks.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/sys.h"
#include "numa/machine.h"
#include "stack/region.h"

enum { POOLS_PER_NODE = 16, FEWEST_REGION_SLOTS = 4, MOST_TRIMMED_AT_ONCE = 256 };

_Static_assert(MAX_NODES <= 64, "a slot has six bits for its node");

#define LARGEST_STACK (1024 * MIB)
/* A stack goes back to the kernel when it has been idle for a whole epoch. */
#define EPOCH SECOND
/* The monitor has other duties, so it trims in turns. */
#define TRIM_TURN (2 * MILLISECOND)

/* The stacks of one shape on one node. */
struct stack_pool {
	LOCK(stack_pool) lock;
	_Atomic size_t shape; /* the size, plus one if guarded; 0 if the pool is unused */
	struct list warm, cold;
	uint32_t slot_count;
} CACHE_ALIGNED;

static PER_ACTIVATION_TABLE struct stack_pool pools[MAX_NODES][POOLS_PER_NODE];

static PER_ACTIVATION _Atomic bool closed;

static PER_ACTIVATION struct {
	LOCK(stack_trim) lock; /* held by whoever trims; only they destroy regions */
	_Atomic bool wanted;   /* something was given back since the last round began */
	_Atomic uint8_t epoch;
	int64_t round_at;
	uint32_t region, slot; /* how far this round has come */
} trim CACHE_ALIGNED;

static struct stack_region *region_of(const struct stack_slot *slot)
{
	return &stack_regions[slot->region];
}

static struct stack_pool *pool_of(const struct stack_region *region)
{
	return LOAD(&region->pool, acquire);
}

size_t stack_size(const struct stack_slot *slot)
{
	return region_of(slot)->slot_size;
}

uintptr_t stack_base(const struct stack_slot *slot)
{
	const struct stack_region *region = region_of(slot);

	return LOAD(&region->start, relaxed) + (slot - region->slots) * region->slot_size;
}

static void want_trim(void)
{
	if (!LOAD(&trim.wanted, seq_cst))
		STORE(&trim.wanted, true, seq_cst);
}

static struct stack_pool *lock_pool(unsigned node, size_t shape)
{
	const size_t acceptable[] = { shape, 0 };

	for (size_t pass = 0; pass < ARRAY_SIZE(acceptable); pass++) {
		for (size_t i = 0; i < POOLS_PER_NODE; i++) {
			struct stack_pool *pool = &pools[node][i];

			if (LOAD(&pool->shape, relaxed) != acceptable[pass])
				continue;
			lock(&pool->lock);
			if (!pool->slot_count)
				STORE(&pool->shape, shape, relaxed);
			if (LOAD(&pool->shape, relaxed) == shape)
				return pool;
			unlock(&pool->lock);
		}
	}
	return NULL;
}

static void unlock_pool(struct stack_pool *pool)
{
	if (!pool->slot_count)
		STORE(&pool->shape, 0, relaxed);
	unlock(&pool->lock);
}

static void make_cold_locked(struct stack_region *region, struct stack_slot *slot)
{
	ASSERT_LOCKED(&pool_of(region)->lock);
	STORE(&slot->altered, false, relaxed);
	STORE(&slot->state, SLOT_COLD, relaxed);
	slot->control_bytes = 0;
	slot->marker = MARKER_NONE;
	slot->node = region->node;
	list_append(&pool_of(region)->cold, &slot->link);
	region->cold_count++;
}

/* By a quarter, so that little address space lies unused. */
static void grow_locked(struct stack_pool *pool, unsigned node, size_t size)
{
	ASSERT_LOCKED(&pool->lock);
	uint32_t count = MIN(MAX(pool->slot_count / 4, FEWEST_REGION_SLOTS), MOST_REGION_SLOTS);
	struct stack_region *region = region_create(node, size, count);

	if (!region)
		return;
	/* Release hands the record to the trimmer's acquire in pool_of(). */
	STORE(&region->pool, pool, release);
	for (uint32_t i = 0; i < region->count; i++) {
		region->slots[i].region = region - stack_regions;
		make_cold_locked(region, &region->slots[i]);
	}
	pool->slot_count += region->count;
}

static void make_warm(struct stack_slot *slot)
{
	struct stack_pool *pool = pool_of(region_of(slot));

	lock(&pool->lock);
	slot->epoch = LOAD(&trim.epoch, relaxed);
	STORE(&slot->state, SLOT_WARM, relaxed);
	list_append(&pool->warm, &slot->link);
	unlock(&pool->lock);
}

/* For neighbouring slots that are in no list and in the state SLOT_TRIMMING. */
static void make_cold(struct stack_slot *first, uint32_t count)
{
	struct stack_region *region = region_of(first);
	struct stack_pool *pool = pool_of(region);
	size_t size = count * region->slot_size;
	bool is_reset = !LOAD(&closed, relaxed) && !region_reset(region, stack_base(first), size);

	if (!is_reset && !region_abandon(region, stack_base(first), size)) {
		for (uint32_t i = 0; i < count; i++) { /* the next round tries again */
			STORE(&first[i].altered, true, relaxed);
			make_warm(&first[i]);
		}
		want_trim();
		return;
	}
	lock(&pool->lock);
	for (uint32_t i = 0; i < count; i++) {
		if (is_reset)
			make_cold_locked(region, &first[i]);
		else
			STORE(&first[i].state, SLOT_ABANDONED, relaxed);
	}
	region->abandoned_count += is_reset ? 0 : count;
	unlock(&pool->lock);
}

/* The newest is the likeliest to be in the CPU's cache, and leaves the oldest to age. */
static struct stack_slot *take_last(struct list *list)
{
	struct stack_slot *slot = LIST_ENTRY(list->first->previous, struct stack_slot, link);

	list_remove(list, &slot->link);
	STORE(&slot->state, SLOT_MAPPED, relaxed);
	return slot;
}

static struct stack_slot *take_slot(unsigned node, size_t size, bool guarded)
{
	struct stack_pool *pool = lock_pool(node, size + guarded);
	struct stack_slot *slot = NULL;

	if (!pool)
		return NULL;
	if (!pool->warm.first && !pool->cold.first)
		grow_locked(pool, node, size);
	if (pool->warm.first) {
		slot = take_last(&pool->warm);
	} else if (pool->cold.first) {
		slot = take_last(&pool->cold);
		region_of(slot)->cold_count--;
	}
	unlock_pool(pool);
	return slot;
}

uintptr_t stack_take(unsigned node, size_t size, bool guarded)
{
	bool serves = size <= LARGEST_STACK && !LOAD(&closed, relaxed);
	struct stack_slot *slot = serves ? take_slot(node, size, guarded) : NULL;

	if (!slot)
		return 0;
	uintptr_t base = stack_base(slot);

	slot->marker = MIN(slot->marker, MARKER_LEFT_OVER);
	if (likely(!LOAD(&slot->altered, relaxed))) {
		if (likely(slot->control_bytes)) {
			memset((char *)base + size - slot->control_bytes, 0, slot->control_bytes);
			return base;
		}
		if (!region_open(region_of(slot), base, guarded ? PAGE_BYTES : 0))
			return base;
	}
	stack_give(slot);
	return 0;
}

void stack_give(struct stack_slot *slot)
{
	if (likely(LOAD(&slot->state, relaxed) == SLOT_OWNED && !LOAD(&slot->altered, relaxed) &&
		   !LOAD(&closed, relaxed))) {
		make_warm(slot);
	} else {
		STORE(&slot->state, SLOT_TRIMMING, relaxed);
		make_cold(slot, 1);
	}
	want_trim();
}

struct stack_slot *stack_find(uintptr_t address)
{
	return regions_find_slot(address);
}

bool stack_awaits_guard(const struct stack_slot *slot)
{
	return LOAD(&slot->state, relaxed) == SLOT_MAPPED && !LOAD(&slot->altered, relaxed) &&
	       LOAD(&pool_of(region_of(slot))->shape, relaxed) % 2;
}

long stack_set_guard(struct stack_slot *slot, size_t size)
{
	if (likely(size == PAGE_BYTES))
		return 0;
	STORE(&slot->altered, true, relaxed);
	return region_guard(region_of(slot), stack_base(slot), size);
}

static void drop_marker(struct stack_slot *slot)
{
	sys(SYS_madvise, stack_base(slot), PAGE_BYTES, ADVICE_GUARD_REMOVE);
	slot->marker = MARKER_NONE;
}

bool stack_set_marker(struct stack_slot *slot)
{
	if (LOAD(&slot->state, relaxed) != SLOT_MAPPED ||
	    (!slot->marker && sys(SYS_madvise, stack_base(slot), PAGE_BYTES, ADVICE_GUARD_INSTALL)))
		return false;
	slot->marker = MARKER_WANTED;
	return true;
}

/* NULL also for a thread whose stack the program has carved out of another thread's. */
static struct stack_slot *slot_of_thread(uintptr_t tls)
{
	struct stack_slot *slot = stack_find(tls);

	if (!slot)
		return NULL;
	size_t control_bytes = stack_base(slot) + stack_size(slot) - tls;

	if (LOAD(&slot->state, relaxed) == SLOT_MAPPED) {
		STORE(&slot->state, SLOT_OWNED, relaxed);
		if (unlikely(slot->marker == MARKER_LEFT_OVER))
			drop_marker(slot);
		slot->control_bytes = control_bytes;
		if (slot->control_bytes != control_bytes)
			STORE(&slot->altered, true, relaxed);
	}
	return slot->control_bytes == control_bytes ? slot : NULL;
}

int stack_adopt(uintptr_t tls)
{
	struct stack_slot *slot = slot_of_thread(tls);

	return slot ? slot->node : -1;
}

void stack_note_move(uintptr_t tls, unsigned node)
{
	struct stack_slot *slot = slot_of_thread(tls);

	if (slot) {
		slot->node = node;
		STORE(&slot->altered, true, relaxed);
	}
}

static void mark_altered(struct stack_region *region, uintptr_t start, uintptr_t end)
{
	for (struct stack_slot *slot = region_slot_at(region, start);
	     slot <= region_slot_at(region, end - 1); slot++)
		STORE(&slot->altered, true, relaxed);
}

/* The addresses of the other slots may be somebody else's by now. */
static void unguard_used(struct stack_region *region, uintptr_t start, uintptr_t end)
{
	for (struct stack_slot *slot = region_slot_at(region, start);
	     slot <= region_slot_at(region, end - 1); slot++)
		if (slot_is_in_use(slot))
			region_unguard(region, MAX(start, stack_base(slot)),
				       MIN(end, stack_base(slot) + region->slot_size));
}

void stacks_alter(uintptr_t start, size_t size, bool opens)
{
	uintptr_t end = start + size;

	if (end <= start)
		return;
	regions_visit(start, end, mark_altered);
	if (opens)
		regions_visit(start, end, unguard_used);
}

static bool is_idle(const struct stack_slot *slot, bool however_briefly)
{
	if (LOAD(&slot->state, relaxed) == SLOT_COLD)
		return LOAD(&closed, relaxed);
	return LOAD(&slot->state, relaxed) == SLOT_WARM &&
	       (however_briefly || slot->epoch != LOAD(&trim.epoch, relaxed));
}

/* Makes the next run of idle slots cold, and moves `*at` past it. */
static void trim_run(struct stack_region *region, uint32_t *at, bool all)
{
	struct stack_pool *pool = pool_of(region);
	uint32_t first = MIN(*at, region->count), end;

	lock(&pool->lock);
	for (; first < region->count && !is_idle(&region->slots[first], all); first++)
		if (LOAD(&region->slots[first].state, relaxed) == SLOT_WARM)
			STORE(&trim.wanted, true, relaxed);
	for (end = first; end < MIN(region->count, first + MOST_TRIMMED_AT_ONCE) &&
			  is_idle(&region->slots[end], all);
	     end++) {
		bool cold = LOAD(&region->slots[end].state, relaxed) == SLOT_COLD;

		list_remove(cold ? &pool->cold : &pool->warm, &region->slots[end].link);
		region->cold_count -= cold;
		STORE(&region->slots[end].state, SLOT_TRIMMING, relaxed);
	}
	unlock(&pool->lock);
	*at = end;
	if (first < end)
		make_cold(&region->slots[first], end - first);
}

static void destroy_if_cold(struct stack_region *region)
{
	struct stack_pool *pool = pool_of(region);

	lock(&pool->lock);
	bool cold = region->cold_count + region->abandoned_count == region->count;

	if (cold) {
		for (uint32_t i = 0; i < region->count; i++)
			if (LOAD(&region->slots[i].state, relaxed) == SLOT_COLD)
				list_remove(&pool->cold, &region->slots[i].link);
		pool->slot_count -= region->count;
	}
	unlock_pool(pool);
	if (cold)
		region_destroy(region);
}

/* Goes on from `*index` and `*at` until the deadline. */
static void trim_regions(uint32_t *index, uint32_t *at, int64_t deadline)
{
	for (; *index < MOST_REGIONS; ++*index, *at = 0) {
		struct stack_region *region = &stack_regions[*index];

		if (!pool_of(region))
			continue;
		do {
			if (clock_now() > deadline)
				return;
			trim_run(region, at, deadline == NEVER);
		} while (*at < region->count);
		destroy_if_cold(region);
	}
}

int64_t stacks_trim(int64_t now)
{
	if (!trim.round_at) {
		if (!EXCHANGE(&trim.wanted, false, seq_cst))
			return NEVER;
		FETCH(add, &trim.epoch, 1, relaxed);
		trim.round_at = now + EPOCH;
		trim.region = trim.slot = 0;
	}
	if (now < trim.round_at)
		return trim.round_at;
	if (lock_try(&trim.lock)) {
		trim_regions(&trim.region, &trim.slot, now + TRIM_TURN);
		unlock(&trim.lock);
	}
	if (trim.region == MOST_REGIONS)
		trim.round_at = 0;
	return now + TRIM_TURN;
}

void stacks_flush(void)
{
	uint32_t index = 0, at = 0;

	lock(&trim.lock);
	trim_regions(&index, &at, NEVER);
	unlock(&trim.lock);
}

void stacks_set_most_mappings(uint64_t most)
{
	regions_set_most_mappings(most);
}

void stacks_set_closed(bool closing)
{
	STORE(&closed, closing, relaxed);
}

void stacks_leave_behind(void)
{
	regions_unmap_idle();
}
