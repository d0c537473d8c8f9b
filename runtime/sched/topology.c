#include "sched/topology.h"

#include "base/options.h"

PER_ACTIVATION struct topology topology;
static PER_ACTIVATION struct node only_node;

static unsigned count_cpus(const struct cpu_mask *mask)
{
	unsigned cpus = 0;

	for (size_t i = 0; i < ARRAY_SIZE(mask->words); i++)
		for (uint64_t word = mask->words[i]; word; word &= word - 1)
			cpus++;
	return cpus;
}

void topology_init(void)
{
	long bytes = sys(SYS_sched_getaffinity, 0, sizeof(topology.allowed), &topology.allowed);
	unsigned cpus = count_cpus(&topology.allowed);

	topology.mask_bytes = MAX(bytes, 0);
	topology.carrier_count =
		options.carriers ? options.carriers : MIN(MAX(cpus, 1), MAX_CARRIERS);
}

struct node *topology_node_for_carrier(unsigned index __attribute__((unused)))
{
	return &only_node;
}
