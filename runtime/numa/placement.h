/* placement.h - decides how many carriers there are and where they run. It is plain policy on a
 * description of the machine, shared by the runtime, the weft command and the tests. */
#pragma once

#include "base/options.h"
#include "numa/machine.h"

enum { PLACEMENT_ERROR_BYTES = 400 };

struct node_plan {
	int id;	       /* the kernel's; -1 if the node stands for several */
	int memory_id; /* -1 leaves its memory to the kernel */
	unsigned first_carrier, carrier_count;
	bool has_caches;
	uint8_t by_distance[MAX_NODES]; /* every planned node, starting with this one */
	struct cpu_mask cpus;
};

struct placement {
	unsigned carrier_count;
	unsigned node_count; /* those with carriers; the first is where the process runs now */
	struct node_plan nodes[MAX_NODES];
};

/* Narrows the allowed CPUs to --cpus and --nodes. If they are wrong, says why and changes nothing.
 */
bool placement_restrict(struct machine *machine, const struct options *wanted,
			char error[PLACEMENT_ERROR_BYTES]);
/* Likewise for the calling thread's affinity, which it hands on as taskset does. */
bool placement_confine(const struct options *wanted, char error[PLACEMENT_ERROR_BYTES]);
/* As many as there are carriers by default. */
unsigned placement_usable_cpus(const struct cpu_mask *allowed, unsigned quota);
void placement_plan(struct placement *plan, const struct machine *machine,
		    const struct options *wanted);
/* Fits a plan to the machine's new `allowed` and `quota`. Its nodes stay, each with a carrier at
 * least, and the first takes the CPUs of those that the plan lacks. */
void placement_follow(struct placement *plan, const struct machine *machine,
		      const struct options *wanted);
/* Where a node's carrier may run. */
void placement_carrier_cpus(const struct node_plan *node, unsigned rank, enum pinning pin,
			    struct cpu_mask *cpus);
