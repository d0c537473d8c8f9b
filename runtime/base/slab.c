#include "base/slab.h"

#include "base/memory.h"

enum { WORDS = SLAB_CHUNK_OBJECTS / 64, FEWEST_CHUNK_OBJECTS = 16, FRUGAL_CACHE_OBJECTS = 8 };

struct slab_usage {
	uint32_t count, taken_count;
	uint64_t taken[WORDS];
	uint64_t touched[WORDS];
};

/* A reserving slab grows by a quarter, so that little address space lies unused. */
static bool grow_locked(struct slab *slab)
{
	ASSERT_LOCKED(&slab->lock);
	uint32_t chunks = LOAD(&slab->chunk_count, relaxed), index = 0;
	uint32_t count = MAX(LOAD(&slab->capacity, relaxed) / 4, FEWEST_CHUNK_OBJECTS);

	count = slab->reserves ? MIN(count, SLAB_CHUNK_OBJECTS) : SLAB_CHUNK_OBJECTS;
	while (index < chunks && slab->chunks[index].objects)
		index++;
	struct slab_usage *usage = index < SLAB_CHUNKS ? memory_alloc(sizeof(*usage)) : NULL;
	char *objects = usage ? pages_map(count * slab->object_size) : NULL;

	if (!objects) {
		memory_free(usage, sizeof(*usage));
		return false;
	}
	usage->count = count;
	slab->chunks[index] = (struct slab_chunk){ objects, usage };
	slab->first_not_full = MIN(slab->first_not_full, index);
	FETCH(add, &slab->capacity, count, seq_cst);
	/* Release hands the address to those who walk the objects without the lock. */
	STORE(&slab->chunk_count, MAX(chunks, index + 1), release);
	return true;
}

/* Either this sees a new user, or slab_add_user() sees the smaller capacity. */
static bool reserve_locked(struct slab *slab, uint32_t objects)
{
	ASSERT_LOCKED(&slab->lock);
	if (LOAD(&slab->capacity, relaxed) < objects)
		return false;
	uint32_t left = FETCH(sub, &slab->capacity, objects, seq_cst) - objects;

	if (LOAD(&slab->users, seq_cst) <= left)
		return true;
	FETCH(add, &slab->capacity, objects, seq_cst);
	return false;
}

bool slab_add_user(struct slab *slab)
{
	uint32_t users = FETCH(add, &slab->users, 1, seq_cst) + 1;
	bool fits = users <= LOAD(&slab->capacity, seq_cst);

	if (likely(fits))
		return true;
	lock(&slab->lock);
	while (!(fits = users <= LOAD(&slab->capacity, relaxed)) && grow_locked(slab))
		continue;
	unlock(&slab->lock);
	if (!fits)
		slab_remove_users(slab, 1);
	return fits;
}

void slab_remove_users(struct slab *slab, uint32_t count)
{
	FETCH(sub, &slab->users, count, release);
}

static bool has_surplus(struct slab *slab)
{
	uint32_t users = LOAD(&slab->users, relaxed);

	return LOAD(&slab->capacity, relaxed) > users + users / 4 + 2 * FEWEST_CHUNK_OBJECTS;
}

void slab_shrink(struct slab *slab)
{
	for (uint32_t i = LOAD(&slab->chunk_count, relaxed); i-- && has_surplus(slab);) {
		lock(&slab->lock);
		struct slab_chunk chunk = slab->chunks[i];
		bool unused = chunk.objects && !chunk.usage->taken_count &&
			      reserve_locked(slab, chunk.usage->count);

		if (unused)
			slab->chunks[i] = (struct slab_chunk){ 0 };
		unlock(&slab->lock);
		if (unused) {
			pages_unmap(chunk.objects, chunk.usage->count * slab->object_size);
			memory_free(chunk.usage, sizeof(*chunk.usage));
		}
	}
}

/* A cache doubles each time it fails to serve. Without capacity it stays as it is, perhaps at zero.
 */
static void widen_cache_locked(struct slab *slab, struct slab_cache *cache)
{
	ASSERT_LOCKED(&slab->lock);
	uint32_t most = LOAD(&slab->frugal, relaxed) ? FRUGAL_CACHE_OBJECTS : SLAB_CACHE_OBJECTS;
	uint32_t more = MAX(cache->size, 2);

	if (cache->size >= most)
		return;
	while (slab->reserves && !reserve_locked(slab, more))
		if (!grow_locked(slab))
			return;
	cache->size += more;
}

static void take_from_chunk(struct slab *slab, uint32_t index, struct slab_cache *cache)
{
	struct slab_usage *usage = slab->chunks[index].usage;
	unsigned word = 0;

	while (usage && usage->taken_count < usage->count &&
	       cache->count < MAX(cache->size / 2, 1)) {
		while (!~usage->taken[word])
			word++;
		unsigned bit = __builtin_ctzl(~usage->taken[word]);

		usage->taken[word] |= 1UL << bit;
		usage->touched[word] |= 1UL << bit;
		usage->taken_count++;
		cache->numbers[cache->count++] = index * SLAB_CHUNK_OBJECTS + word * 64 + bit;
	}
}

uint32_t slab_take_slowly(struct slab *slab, struct slab_cache *cache)
{
	lock(&slab->lock);
	widen_cache_locked(slab, cache);
	while (slab->first_not_full < LOAD(&slab->chunk_count, relaxed) || grow_locked(slab)) {
		take_from_chunk(slab, slab->first_not_full, cache);
		if (cache->count)
			break;
		slab->first_not_full++;
	}
	if (cache->count && cache->numbers[cache->count - 1] >= LOAD(&slab->reach, relaxed))
		STORE(&slab->reach, cache->numbers[cache->count - 1] + 1, seq_cst);
	unlock(&slab->lock);
	return cache->count ? cache->numbers[--cache->count] : SLAB_NONE;
}

static void release_locked(struct slab *slab, uint32_t number)
{
	ASSERT_LOCKED(&slab->lock);
	uint32_t index = number / SLAB_CHUNK_OBJECTS, object = number % SLAB_CHUNK_OBJECTS;
	struct slab_usage *usage = slab->chunks[index].usage;

	usage->taken[object / 64] &= ~(1UL << object % 64);
	usage->taken_count--;
	slab->first_not_full = MIN(slab->first_not_full, index);
	STORE(&slab->worth_trimming, true, relaxed);
}

static void keep_newest_locked(struct slab *slab, struct slab_cache *cache, uint32_t keep)
{
	ASSERT_LOCKED(&slab->lock);
	uint32_t surplus = cache->count - keep;

	for (uint32_t i = 0; i < surplus; i++)
		release_locked(slab, cache->numbers[i]);
	memmove(cache->numbers, cache->numbers + surplus, keep * sizeof(cache->numbers[0]));
	cache->count = keep;
}

void slab_give_slowly(struct slab *slab, struct slab_cache *cache, uint32_t number)
{
	lock(&slab->lock);
	widen_cache_locked(slab, cache);
	keep_newest_locked(slab, cache, MIN(cache->count, cache->size / 2));
	if (cache->size)
		cache->numbers[cache->count++] = number;
	else
		release_locked(slab, number);
	unlock(&slab->lock);
}

void slab_drain(struct slab *slab, struct slab_cache *cache)
{
	if (!cache->size)
		return;
	lock(&slab->lock);
	keep_newest_locked(slab, cache, 0);
	if (slab->reserves)
		FETCH(add, &slab->capacity, cache->size, seq_cst);
	cache->size = 0;
	unlock(&slab->lock);
}

static bool bit_is_set(const uint64_t *bits, unsigned index)
{
	return bits[index / 64] >> index % 64 & 1;
}

static void trim_chunk_locked(char *objects, struct slab_usage *usage, size_t size)
{
	ASSERT_RANK_LOCKED(slab);
	for (unsigned first = 0, end; first < usage->count; first = end + 1) {
		bool touched = false;

		for (end = first; end < usage->count && !bit_is_set(usage->taken, end); end++)
			touched |= bit_is_set(usage->touched, end);
		if (touched)
			pages_release(objects + first * size, (end - first) * size);
	}
	memcpy(usage->touched, usage->taken, sizeof(usage->touched));
}

void slab_trim(struct slab *slab)
{
	if (!EXCHANGE(&slab->worth_trimming, false, relaxed))
		return;
	for (uint32_t i = 0; i < LOAD(&slab->chunk_count, acquire); i++) {
		lock(&slab->lock);
		struct slab_usage *usage = slab->chunks[i].usage;

		if (usage && memcmp(usage->touched, usage->taken, sizeof(usage->touched)) != 0)
			trim_chunk_locked(slab->chunks[i].objects, usage, slab->object_size);
		unlock(&slab->lock);
	}
}
