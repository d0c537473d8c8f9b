#include "arch/patch/sites.h"

#include "arch/patch/code.h"

enum { MOST_SITES = 2048 };

TABLE struct site site_records[MOST_SITES];
_Atomic size_t site_record_count;
static uint16_t sorted[MOST_SITES]; /* indexes of the records in use */
static size_t used_count;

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
	*site = (struct site){ .slot = site->slot };
}

static struct site *find_unused(uintptr_t address)
{
	size_t count = LOAD(&site_record_count, relaxed);
	struct site *spare = NULL;

	for (struct site *s = site_records; s < site_records + count; s++) {
		if (!s->address && (!s->slot || code_is_near(s->slot, address)))
			return s;
		if (!LOAD(&s->has_trampoline, relaxed))
			spare = s;
	}
	if (count < MOST_SITES) {
		STORE(&site_record_count, count + 1, relaxed);
		return &site_records[count];
	}
	/* Generated code can have any number of sites. Their records only count traps. */
	if (spare && spare->address)
		site_drop(spare);
	if (spare && !code_is_near(spare->slot, address))
		spare->slot = 0;
	return spare;
}

struct site *site_for(uintptr_t address)
{
	struct site *site = site_from(address);

	if (site && site->address == address)
		return site;
	site = find_unused(address);
	if (!site)
		return NULL;
	size_t rank = rank_of(address);

	memmove(&sorted[rank + 1], &sorted[rank], (used_count++ - rank) * sizeof(*sorted));
	sorted[rank] = site - site_records;
	site->address = address;
	return site;
}

struct site *sites_all(size_t *count)
{
	*count = LOAD(&site_record_count, relaxed);
	return site_records;
}
