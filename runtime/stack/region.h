/* region.h - one mapping of the stack arena, cut into equal slots, and the table that finds
 * it by address without a lock.
 *
 * While vm.max_map_count has room, each stack is a mapping of its own, as with glibc, so
 * /proc/PID/maps and gcore see nothing new. Later regions are one mapping with guard markers in it
 * (Linux 6.13). */
#pragma once

#include "base/list.h"

enum { MOST_REGIONS = 2048, MOST_REGION_SLOTS = 8192 };
/* Newer than the oldest supported kernel headers. */
enum { ADVICE_GUARD_INSTALL = 102, ADVICE_GUARD_REMOVE };

enum slot_state { SLOT_COLD, SLOT_MAPPED, SLOT_OWNED, SLOT_WARM, SLOT_TRIMMING, SLOT_ABANDONED };
/* Of a guard marker that glibc has asked for, on the lowest page. */
enum slot_marker { MARKER_NONE, MARKER_LEFT_OVER, MARKER_WANTED };

struct stack_slot {
	struct link link; /* among its pool's cold or warm slots */
	uint16_t region;
	uint16_t control_bytes; /* from its thread's TLS pointer to the top */
	_Atomic uint8_t state;
	_Atomic bool altered;
	uint8_t node : 6; /* where its pages are */
	uint8_t marker : 2;
	uint8_t epoch; /* when it became warm */
};

struct stack_region {
	_Atomic uintptr_t start, end;
	size_t slot_size;
	struct stack_slot *slots;
	struct stack_pool *_Atomic pool; /* NULL until the slots are ready */
	unsigned node;
	uint32_t count, cold_count, abandoned_count;
	bool has_gaps;
	bool dense; /* one readable mapping, rather than one for each stack */
};

extern struct stack_region stack_regions[MOST_REGIONS];

static inline struct stack_slot *region_slot_at(const struct stack_region *region,
						uintptr_t address)
{
	return &region->slots[(address - LOAD(&region->start, relaxed)) / region->slot_size];
}

static inline bool slot_is_in_use(const struct stack_slot *slot)
{
	uint8_t state = LOAD(&slot->state, relaxed);

	return state == SLOT_MAPPED || state == SLOT_OWNED;
}

/* vm.max_map_count, or 0 if that is not known. */
void regions_set_most_mappings(uint64_t most);
/* Maps up to `count` cold slots. NULL if that fails, or if the process locks its memory. */
struct stack_region *region_create(unsigned node, size_t slot_size, uint32_t count);
/* Every slot is cold or abandoned. */
void region_destroy(struct stack_region *region);
/* For a forked child, in which the locks may be held. */
void regions_unmap_idle(void);
/* NULL unless the address is in a slot that glibc has been given. */
struct stack_slot *regions_find_slot(uintptr_t address);
/* Calls `each` on the part of every region that lies in the range. The region stays meanwhile. */
void regions_visit(uintptr_t start, uintptr_t end,
		   void (*each)(struct stack_region *region, uintptr_t start, uintptr_t end));

/* Makes a cold slot usable above its first `guard` bytes. */
long region_open(struct stack_region *region, uintptr_t base, size_t guard);
long region_guard(struct stack_region *region, uintptr_t start, size_t size);
/* Takes away guard markers, which mprotect does not do. */
void region_unguard(struct stack_region *region, uintptr_t start, uintptr_t end);
/* Makes slots cold: frees their pages and page tables, and undoes whatever was done to them. */
long region_reset(struct stack_region *region, uintptr_t start, size_t size);
/* At vm.max_map_count no mmap succeeds, not even one that would replace many mappings, and the
 * kernel need not merge a closed stack with its guard. Only unmapping is sure to make room. The
 * slots' addresses are then anybody's. */
bool region_abandon(struct stack_region *region, uintptr_t start, size_t size);
