/* topology.h - the nodes of this activation, and what ties kernel threads and memory to them.
 * Only shared carriers are pinned. Every other kernel thread has the program's affinity. */
#pragma once

#include "base/mask.h"
#include "sched/node.h"

extern struct topology {
	struct cpu_mask allowed; /* the program's affinity at activation */
	size_t mask_bytes;	 /* of the kernel's masks */
	unsigned carrier_count;
	unsigned node_count;
	struct node *nodes[MAX_NODES];
} topology;

/* The process must have one thread. */
void topology_init(void);
struct node *topology_node_for_carrier(unsigned index);
/* By the kernel's number. NULL if the node has no carrier. */
struct node *topology_find_node(unsigned id);
/* Pins the calling kernel thread where the carrier with this index belongs. */
void topology_pin(const struct node *node, unsigned index);
/* Gives the program's affinity to a kernel thread that has a carrier's; 0 is the caller. */
void topology_unpin(pid_t tid);
/* Asks for the untouched pages of a range to come from the node. */
void topology_bind(const struct node *node, void *start, size_t size);
/* The last-level cache of the CPU that the caller is on. */
uint16_t topology_current_cache(void);
