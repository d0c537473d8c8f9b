#include "advice/traps.h"

enum { MOST_SITES = 1 << 16 };

GArray *trap_sites_read(const struct target *target)
{
	const struct layout *layout = &target->layout;
	struct reader memory = process_reader(target->pid);
	uint64_t count = reader_peek(memory, layout->site.count_at, 8);
	GArray *sites = g_array_new(false, false, sizeof(struct trap_site));

	for (uint64_t i = 0; i < MIN(count, MOST_SITES); i++) {
		uint64_t record = layout->site.at + i * layout->site.size;
		struct trap_site site = {
			.address = reader_peek(memory, record + layout->site.address, 8),
			.traps = reader_peek(memory, record + layout->site.traps, 8),
			.call = reader_peek(memory, record + layout->site.number, 4),
		};

		g_array_append_val(sites, site);
	}
	return sites;
}

static int compare_sites(const void *a, const void *b)
{
	const struct trap_site *one = a, *other = b;

	return (one->traps < other->traps) - (one->traps > other->traps);
}

GArray *trap_sites_since(const struct target *target, const GArray *before)
{
	g_autoptr(GArray) now = trap_sites_read(target);
	GArray *busy = g_array_new(false, false, sizeof(struct trap_site));

	/* A record stays in its place, but may pass to another site. */
	for (unsigned i = 0; i < now->len; i++) {
		struct trap_site site = g_array_index(now, struct trap_site, i);
		const struct trap_site *old =
			i < before->len ? &g_array_index(before, struct trap_site, i) : NULL;

		if (old && old->address == site.address)
			site.traps -= MIN(old->traps, site.traps);
		if (site.address && site.traps)
			g_array_append_val(busy, site);
	}
	g_array_sort(busy, compare_sites);
	return busy;
}
