#include "sched/topology.h"

#include <linux/mempolicy.h>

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
	only_node.carrier_count = topology.carrier_count;
	only_node.memory_id = -1;
	topology.nodes[topology.node_count++] = &only_node;
}

void topology_bind(const struct node *node, void *start, size_t size)
{
	struct cpu_mask nodes = { { 0 } };

	if (node->memory_id < 0)
		return;
	nodes.words[node->memory_id / 64] = 1UL << node->memory_id % 64;
	sys(SYS_mbind, start, size, MPOL_PREFERRED, &nodes, node->memory_id + 2, 0);
}

struct node *topology_node_for_carrier(unsigned index __attribute__((unused)))
{
	return &only_node;
}
