/* slab.h - numbered objects of one size, behind a small cache per kernel thread.
 * An object's address stays mapped for good, so a stale pointer may be read; after slab_trim() a
 * free object may read as zero. Lowest numbers go out first, which keeps the rest untouched. */
#pragma once

#include "base/lock.h"

enum { SLAB_CHUNK_OBJECTS = 512, SLAB_CHUNKS = 16384, SLAB_CACHE_OBJECTS = 64 };
#define SLAB_NONE UINT32_MAX

struct slab_chunk {
	char *objects;
	uint64_t taken[SLAB_CHUNK_OBJECTS / 64];
	uint64_t touched[SLAB_CHUNK_OBJECTS / 64];
};

struct slab {
	struct lock lock;
	size_t object_size;
	_Atomic uint32_t chunk_count;
	uint32_t first_with_room;
	_Atomic bool worth_trimming;
	struct slab_chunk chunks[SLAB_CHUNKS];
};

struct slab_cache {
	uint32_t count;
	uint32_t numbers[SLAB_CACHE_OBJECTS];
};

/* Maps room for this many objects in all. */
bool slab_reserve(struct slab *slab, size_t objects);
bool slab_refill(struct slab *slab, struct slab_cache *cache);
/* Hands back all but the newest `keep` objects of the cache. */
void slab_drain(struct slab *slab, struct slab_cache *cache, uint32_t keep);
/* Gives the pages of free objects back to the kernel. */
void slab_trim(struct slab *slab);

static inline void *slab_object(const struct slab *slab, uint32_t number)
{
	return slab->chunks[number / SLAB_CHUNK_OBJECTS].objects +
	       number % SLAB_CHUNK_OBJECTS * slab->object_size;
}

static inline uint32_t slab_take(struct slab *slab, struct slab_cache *cache)
{
	if (unlikely(!cache->count) && !slab_refill(slab, cache))
		return SLAB_NONE;
	return cache->numbers[--cache->count];
}

static inline void slab_give(struct slab *slab, struct slab_cache *cache, uint32_t number)
{
	if (unlikely(cache->count == SLAB_CACHE_OBJECTS))
		slab_drain(slab, cache, SLAB_CACHE_OBJECTS / 2);
	cache->numbers[cache->count++] = number;
}
