/* topology.h - the CPUs and nodes that the process may use. */
#pragma once

#include "sched/node.h"

enum { MAX_CPUS = 4096 };

struct cpu_mask {
	uint64_t words[MAX_CPUS / 64];
};

extern struct topology {
	struct cpu_mask allowed; /* the program's affinity at activation */
	size_t mask_bytes;	 /* of the kernel's masks */
	unsigned carrier_count;
	unsigned node_count;
	struct node *nodes[MAX_NODES];
} topology;

void topology_init(void);
struct node *topology_node_for_carrier(unsigned index);
/* Asks for the untouched pages of a range to come from the node. */
void topology_bind(const struct node *node, void *start, size_t size);
