/* machine.h - the CPUs, caches, nodes and CPU quota that the process may use, as sysfs and the
 * cgroup files tell them. What cannot be read counts as one node without a quota. */
#pragma once

#include "base/mask.h"

enum { MAX_NODES = 64 };

struct machine_node {
	unsigned id; /* the kernel's */
	bool has_memory;
	uint8_t distance[MAX_NODES]; /* by place in `nodes` */
};

struct machine {
	struct cpu_mask allowed;
	unsigned quota;	     /* in CPUs, rounded up; 0 if there is none */
	unsigned start_node; /* where the process is running now */
	bool has_policy;     /* it has a memory policy, which weft leaves in force */
	unsigned node_count;
	struct machine_node nodes[MAX_NODES];
	uint8_t node_of[MAX_CPUS];   /* a place in `nodes` */
	uint16_t cache_of[MAX_CPUS]; /* equal for CPUs that share the last-level cache */
};

/* Fills a zeroed machine, but for `allowed`, from the /sys and /proc under `root`. */
void machine_read(struct machine *machine, const char *root);
/* Fills a zeroed machine for the calling thread. Returns the size of the kernel's masks. */
size_t machine_detect(struct machine *machine);
/* The allowed CPUs of the node at this place. */
void machine_node_cpus(const struct machine *machine, unsigned node, struct cpu_mask *cpus);
