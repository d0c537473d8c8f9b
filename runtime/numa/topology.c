#include "numa/topology.h"

#include <linux/mempolicy.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/sys.h"

PER_ACTIVATION struct topology topology;
static PER_ACTIVATION bool pins;

/* Each activation fills these afresh, and touches only the part that its machine needs. */
static TABLE struct machine machine;
static TABLE struct placement plan;

void topology_bind(unsigned node, void *start, size_t size)
{
	int memory_id = plan.nodes[node].memory_id;

	if (memory_id < 0)
		return;
	struct cpu_mask nodes = { { 0 } };

	mask_add(&nodes, memory_id);
	/* If a cpuset or a seccomp filter refuses, pages come from where they are first touched. */
	sys(SYS_mbind, start, size, MPOL_PREFERRED, &nodes, memory_id + 2, 0);
}

void topology_init(void)
{
	memset(&machine, 0, sizeof(machine));
	topology.mask_bytes = machine_detect(&machine);
	topology.allowed = machine.allowed;
	placement_plan(&plan, &machine, &options);
	topology.quota = machine.quota;
	topology.carrier_count = plan.carrier_count;
	topology.node_count = plan.node_count;
	topology.nodes = plan.nodes;
	/* A seccomp filter from before may kill for sched_setaffinity, as systemd's @resources
	 * does. */
	pins = options.pin == PIN_CPU ||
	       (!LOAD(&sys_is_forbidden, relaxed) &&
		memcmp(&plan.nodes[0].cpus, &machine.allowed, sizeof(machine.allowed)) != 0);
}

void topology_follow(const struct cpu_mask *allowed, unsigned quota)
{
	topology.allowed = machine.allowed = *allowed;
	topology.quota = machine.quota = quota;
	placement_follow(&plan, &machine, &options);
}

int topology_find_node(unsigned id)
{
	for (unsigned i = 0; i < topology.node_count; i++)
		if (plan.nodes[i].id >= 0 && (unsigned)plan.nodes[i].id == id)
			return (int)i;
	if (plan.nodes[0].id < 0) /* unpinned carriers run on every allowed node */
		MASK_FOR_EACH(cpu, &machine.allowed)
			if (machine.nodes[machine.node_of[cpu]].id == id)
				return 0;
	return -1;
}

void topology_pin(pid_t tid, unsigned node, unsigned rank)
{
	struct cpu_mask cpus;

	if (!pins)
		return;
	placement_carrier_cpus(&plan.nodes[node], rank, options.pin, &cpus);
	sys(SYS_sched_setaffinity, tid, sizeof(cpus), &cpus);
}

void topology_unpin(pid_t tid)
{
	if (pins)
		sys(SYS_sched_setaffinity, tid, sizeof(topology.allowed), &topology.allowed);
}

uint16_t topology_current_cache(void)
{
	unsigned place = 0;

	if (unlikely(LOAD(&clock_avoids_counter, relaxed)))
		sys(SYS_getcpu, &place);
	else
		place = cpu_number();
	return machine.cache_of[place % MAX_CPUS];
}
