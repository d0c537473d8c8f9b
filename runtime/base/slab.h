/* slab.h - numbered objects of one size, behind a small cache per kernel thread.
 * Lowest numbers go out first, which keeps the rest untouched. After slab_trim() a free object may
 * read as zero.
 *
 * In a plain slab an object's address stays mapped for good, so a stale pointer may be read.
 * A reserving slab maps room for each user beforehand, so that taking one object cannot fail, and
 * can unmap it again. Invariant: mapped objects >= users + the sizes of all caches. */
#pragma once

#include "base/lock.h"

enum { SLAB_CHUNK_OBJECTS = 512, SLAB_CHUNKS = 16384, SLAB_CACHE_OBJECTS = 32 };
#define SLAB_NONE UINT32_MAX

struct slab_chunk {
	char *objects; /* NULL once unmapped */
	struct slab_usage *usage;
};

struct slab {
	size_t object_size;
	bool reserves;
	_Atomic bool frugal; /* address space is short, so caches are small */
	LOCK(slab) lock CACHE_ALIGNED;
	_Atomic uint32_t chunk_count;
	_Atomic uint32_t reach; /* no object from this number on has ever been taken */
	uint32_t first_not_full;
	_Atomic bool worth_trimming;
	_Atomic uint32_t users CACHE_ALIGNED;
	_Atomic uint32_t capacity; /* mapped objects, less the sizes of the caches */
	struct slab_chunk chunks[SLAB_CHUNKS] CACHE_ALIGNED;
};

struct slab_cache {
	uint32_t count, size;
	uint32_t numbers[SLAB_CACHE_OBJECTS];
};

/* False if there is no room for one more user. */
bool slab_add_user(struct slab *slab);
void slab_remove_users(struct slab *slab, uint32_t count);
/* Unmaps most of what a reserving slab holds beyond its users' needs. */
void slab_shrink(struct slab *slab);

uint32_t slab_take_slowly(struct slab *slab, struct slab_cache *cache);
void slab_give_slowly(struct slab *slab, struct slab_cache *cache, uint32_t number);
/* Hands back the cache's objects, and its capacity. */
void slab_drain(struct slab *slab, struct slab_cache *cache);
/* Gives the pages of free objects back to the kernel. */
void slab_trim(struct slab *slab);

static inline void *slab_object(const struct slab *slab, uint32_t number)
{
	return slab->chunks[number / SLAB_CHUNK_OBJECTS].objects +
	       number % SLAB_CHUNK_OBJECTS * slab->object_size;
}

static inline uint32_t slab_take(struct slab *slab, struct slab_cache *cache)
{
	return likely(cache->count) ? cache->numbers[--cache->count] :
				      slab_take_slowly(slab, cache);
}

static inline void slab_give(struct slab *slab, struct slab_cache *cache, uint32_t number)
{
	if (likely(cache->count < cache->size))
		cache->numbers[cache->count++] = number;
	else
		slab_give_slowly(slab, cache, number);
}
