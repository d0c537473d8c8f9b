#include "base/slab.h"

#include "base/memory.h"

enum { WORDS = SLAB_CHUNK_OBJECTS / 64 };

static bool grow_locked(struct slab *slab)
{
	uint32_t count = LOAD(&slab->chunk_count, relaxed);

	if (count == SLAB_CHUNKS)
		return false;
	slab->chunks[count].objects = pages_map(SLAB_CHUNK_OBJECTS * slab->object_size);
	if (!slab->chunks[count].objects)
		return false;
	/* Release hands the address to those who walk the objects without the lock. */
	STORE(&slab->chunk_count, count + 1, release);
	return true;
}

static bool holds(struct slab *slab, size_t objects)
{
	return (size_t)LOAD(&slab->chunk_count, relaxed) * SLAB_CHUNK_OBJECTS >= objects;
}

bool slab_reserve(struct slab *slab, size_t objects)
{
	if (holds(slab, objects))
		return true;
	lock(&slab->lock);
	while (!holds(slab, objects) && grow_locked(slab))
		continue;
	unlock(&slab->lock);
	return holds(slab, objects);
}

static void take_from_chunk(struct slab *slab, uint32_t index, struct slab_cache *cache)
{
	struct slab_chunk *chunk = &slab->chunks[index];

	for (unsigned word = 0; word < WORDS; word++) {
		while (~chunk->taken[word] && cache->count < SLAB_CACHE_OBJECTS / 2) {
			unsigned bit = __builtin_ctzl(~chunk->taken[word]);

			chunk->taken[word] |= 1UL << bit;
			chunk->touched[word] |= 1UL << bit;
			cache->numbers[cache->count++] =
				index * SLAB_CHUNK_OBJECTS + word * 64 + bit;
		}
	}
}

bool slab_refill(struct slab *slab, struct slab_cache *cache)
{
	lock(&slab->lock);
	while (slab->first_with_room < LOAD(&slab->chunk_count, relaxed) || grow_locked(slab)) {
		take_from_chunk(slab, slab->first_with_room, cache);
		if (cache->count)
			break;
		slab->first_with_room++;
	}
	unlock(&slab->lock);
	return cache->count;
}

void slab_drain(struct slab *slab, struct slab_cache *cache, uint32_t keep)
{
	if (cache->count <= keep)
		return;
	uint32_t surplus = cache->count - keep;

	lock(&slab->lock);
	for (uint32_t i = 0; i < surplus; i++) {
		uint32_t index = cache->numbers[i] / SLAB_CHUNK_OBJECTS;
		uint32_t object = cache->numbers[i] % SLAB_CHUNK_OBJECTS;

		slab->chunks[index].taken[object / 64] &= ~(1UL << object % 64);
		slab->first_with_room = MIN(slab->first_with_room, index);
	}
	STORE(&slab->worth_trimming, true, relaxed);
	unlock(&slab->lock);
	memmove(cache->numbers, cache->numbers + surplus, keep * sizeof(cache->numbers[0]));
	cache->count = keep;
}

static bool bit_is_set(const uint64_t *bits, unsigned index)
{
	return bits[index / 64] >> index % 64 & 1;
}

static void trim_chunk_locked(struct slab_chunk *chunk, size_t size)
{
	for (unsigned first = 0, end; first < SLAB_CHUNK_OBJECTS; first = end + 1) {
		bool touched = false;

		for (end = first; end < SLAB_CHUNK_OBJECTS && !bit_is_set(chunk->taken, end); end++)
			touched |= bit_is_set(chunk->touched, end);
		if (touched)
			pages_release(chunk->objects + first * size, (end - first) * size);
	}
	memcpy(chunk->touched, chunk->taken, sizeof(chunk->touched));
}

void slab_trim(struct slab *slab)
{
	if (!EXCHANGE(&slab->worth_trimming, false, relaxed))
		return;
	for (uint32_t i = 0; i < LOAD(&slab->chunk_count, acquire); i++) {
		struct slab_chunk *chunk = &slab->chunks[i];

		lock(&slab->lock);
		if (memcmp(chunk->touched, chunk->taken, sizeof(chunk->touched)) != 0)
			trim_chunk_locked(chunk, slab->object_size);
		unlock(&slab->lock);
	}
}
