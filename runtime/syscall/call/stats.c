#include "syscall/call/stats.h"

#include "arch/patch/patch.h"
#include "base/options.h"
#include "base/text.h"
#include "io/ring.h"
#include "numa/topology.h"
#include "sched/carrier.h"
#include "sched/kernel/census.h"

static const struct {
	const char *group, *key;
} names[COUNTER_TOTAL] = {
#define X(name, group, key) { group, key },
	COUNTERS(X)
#undef X
};

static bool same_group(size_t a, size_t b)
{
	const char *rest = text_after(names[a].group, names[b].group);

	return rest && !*rest;
}

static void print_site(const struct site_report *site, void *trapping)
{
	++*(unsigned *)trapping;
	say("trapping address=0x%lx syscall=%ld traps=%lu", site->address, site->number,
	    site->traps);
}

void stats_print(void)
{
	char line[400];
	unsigned trapping = 0;

	say("process pid=%d carriers=%u io=%s policy=%s", process_id, carriers_on_duty(),
	    ring_is_open() ? "uring" : "epoll", policy_name());
	for (size_t first = 0, end; first < COUNTER_TOTAL; first = end) {
		size_t length = 0;

		for (end = first; end < COUNTER_TOTAL && same_group(first, end); end++)
			length += text_format(line + length, sizeof(line) - length, " %s=%lu",
					      names[end].key, counter_total(end));
		say("%s%s", names[first].group, line);
	}
	census_print();
	unsigned patched = patch_report(print_site, &trapping);

	say("sites patched=%u trapping=%u traps=%lu", patched, trapping,
	    LOAD(&patch_traps, relaxed));
}
