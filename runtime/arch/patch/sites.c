#include "arch/patch/sites.h"

#include "arch/patch/code.h"

enum { MOST_SITES = 8192, BUCKET_BITS = 13 };

TABLE struct site site_records[MOST_SITES];
_Atomic size_t site_record_count;
static uint16_t sorted[MOST_SITES]; /* indexes of the records in use */
static size_t used_count;
static struct site *unused, *newest;
static _Atomic uint16_t buckets[1 << BUCKET_BITS][SITE_WAYS]; /* 1 more than the indexes */

static size_t rank_of(uintptr_t address)
{
	size_t low = 0, high = used_count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (site_records[sorted[middle]].address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct site *site_from(uintptr_t address)
{
	size_t rank = rank_of(address);

	return rank < used_count ? &site_records[sorted[rank]] : NULL;
}

void site_drop(struct site *site)
{
	size_t rank = rank_of(site->address);

	memmove(&sorted[rank], &sorted[rank + 1], (--used_count - rank) * sizeof(*sorted));
	*site = (struct site){ .slot = site->slot, .next_unused = unused };
	unused = site;
}

static struct site *take_unused(uintptr_t address)
{
	size_t count = LOAD(&site_record_count, relaxed);

	/* Generated code can have any number of sites. Their records only count traps. */
	if (!unused && count >= MOST_SITES / 2 && newest->address &&
	    !LOAD(&newest->has_trampoline, relaxed))
		site_drop(newest);
	if (unused) {
		newest = unused;
		unused = newest->next_unused;
		if (!code_is_near(newest->slot, address))
			newest->slot = 0;
		return newest;
	}
	if (count == MOST_SITES)
		return NULL;
	STORE(&site_record_count, count + 1, relaxed);
	return newest = &site_records[count];
}

struct site *site_for(uintptr_t address)
{
	struct site *site = site_from(address);

	if (site && site->address == address)
		return site;
	site = take_unused(address);
	if (!site)
		return NULL;
	size_t rank = rank_of(address);

	memmove(&sorted[rank + 1], &sorted[rank], (used_count++ - rank) * sizeof(*sorted));
	sorted[rank] = site - site_records;
	site->address = address;
	return site;
}

static _Atomic uint16_t *bucket_of(uintptr_t key)
{
	return buckets[key * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS)];
}

static uintptr_t code_key(const struct site *site)
{
	return site->detour.count ? site->address : site->jump;
}

/* An entry is free again once its record no longer belongs in the bucket. */
static bool enter(struct site *site, uintptr_t key)
{
	_Atomic uint16_t *bucket = bucket_of(key), *free = NULL;

	for (unsigned way = SITE_WAYS; way--;) {
		struct site *other = site_indexed(key, way);

		if (other == site)
			return true;
		if (!other || !LOAD(&other->has_trampoline, relaxed) ||
		    (bucket_of(other->slot) != bucket && bucket_of(code_key(other)) != bucket))
			free = &bucket[way];
	}
	if (free)
		STORE(free, site - site_records + 1, release);
	return free;
}

bool site_index(struct site *site)
{
	return enter(site, site->slot) && enter(site, code_key(site));
}

struct site *site_indexed(uintptr_t key, unsigned way)
{
	uint16_t number = way < SITE_WAYS ? LOAD(&bucket_of(key)[way], acquire) : 0;

	return number ? &site_records[number - 1] : NULL;
}
