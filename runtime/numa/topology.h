/* topology.h - the placement of this activation, and what ties kernel threads and memory to it.
 * Only the holders of carriers are pinned. Every other kernel thread has the program's affinity.
 * Nodes and carriers go by their index in the placement. */
#pragma once

#include <sys/types.h>

#include "numa/placement.h"

extern struct topology {
	struct cpu_mask allowed; /* the program's affinity */
	unsigned quota;
	size_t mask_bytes;	/* of the kernel's masks */
	unsigned carrier_count; /* at activation */
	unsigned node_count;
	const struct node_plan *nodes;
} topology;

/* The process must have one thread. */
void topology_init(void);
/* Plans anew for this affinity and quota, on the same nodes. */
void topology_follow(const struct cpu_mask *allowed, unsigned quota);
/* By the kernel's number. -1 if the node has no carrier. */
int topology_find_node(unsigned id);
/* Pins a kernel thread where the carrier with this rank in its node belongs; 0 is the caller. */
void topology_pin(pid_t tid, unsigned node, unsigned rank);
/* Gives the program's affinity to a kernel thread that has a carrier's; 0 is the caller. */
void topology_unpin(pid_t tid);
/* Asks for the untouched pages of a range to come from the node. */
void topology_bind(unsigned node, void *start, size_t size);
/* The last-level cache of the CPU that the caller is on. */
uint16_t topology_current_cache(void);
