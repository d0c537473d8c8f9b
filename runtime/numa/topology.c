#include "numa/topology.h"

#include <linux/mempolicy.h>

#include "base/clock.h"
#include "base/memory.h"
#include "numa/placement.h"

PER_ACTIVATION struct topology topology;
static PER_ACTIVATION bool pins;

/* Each activation fills these afresh, and touches only the part that its machine needs. */
static struct machine machine;
static struct placement plan;
static union {
	struct node node;
	_Alignas(PAGE_BYTES) char page[PAGE_BYTES];
} node_pages[MAX_NODES];

static void bind_to(int memory_id, void *start, size_t size)
{
	if (memory_id < 0)
		return;
	struct cpu_mask nodes = { { 0 } };

	mask_add(&nodes, memory_id);
	/* If a cpuset or a seccomp filter refuses, pages come from where they are first touched. */
	sys(SYS_mbind, start, size, MPOL_PREFERRED, &nodes, memory_id + 2, 0);
}

void topology_bind(const struct node *node, void *start, size_t size)
{
	bind_to(node->memory_id, start, size);
}

static struct node *make_node(unsigned index)
{
	const struct node_plan *planned = &plan.nodes[index];
	struct node *node = &node_pages[index].node;

	bind_to(planned->memory_id, node, PAGE_BYTES);
	*node = (struct node){
		.index = index,
		.memory_id = planned->memory_id,
		.first_carrier = planned->first_carrier,
		.carrier_count = planned->carrier_count,
		.has_caches = planned->has_caches,
		.residents = !index, /* the main thread */
	};
	memcpy(node->by_distance, planned->by_distance, sizeof(node->by_distance));
	return node;
}

void topology_init(void)
{
	memset(&machine, 0, sizeof(machine));
	topology.mask_bytes = machine_detect(&machine);
	topology.allowed = machine.allowed;
	placement_plan(&plan, &machine, &options);
	topology.carrier_count = plan.carrier_count;
	topology.node_count = plan.node_count;
	for (unsigned i = 0; i < plan.node_count; i++)
		topology.nodes[i] = make_node(i);
	/* A seccomp filter from before may kill for sched_setaffinity, as systemd's @resources
	 * does. */
	pins = options.pin == PIN_CPU ||
	       (!LOAD(&sys_is_forbidden, relaxed) &&
		memcmp(&plan.nodes[0].cpus, &machine.allowed, sizeof(machine.allowed)) != 0);
}

struct node *topology_node_for_carrier(unsigned index)
{
	unsigned i = topology.node_count - 1;

	while (topology.nodes[i]->first_carrier > index)
		i--;
	return topology.nodes[i];
}

struct node *topology_find_node(unsigned id)
{
	for (unsigned i = 0; i < topology.node_count; i++)
		if (plan.nodes[i].id >= 0 && (unsigned)plan.nodes[i].id == id)
			return topology.nodes[i];
	if (plan.nodes[0].id < 0) /* unpinned carriers run on every allowed node */
		MASK_FOR_EACH(cpu, &machine.allowed)
			if (machine.nodes[machine.node_of[cpu]].id == id)
				return topology.nodes[0];
	return NULL;
}

void topology_pin(const struct node *node, unsigned index)
{
	struct cpu_mask cpus;

	if (!pins)
		return;
	placement_carrier_cpus(&plan.nodes[node->index], index - node->first_carrier, options.pin,
			       &cpus);
	sys(SYS_sched_setaffinity, 0, sizeof(cpus), &cpus);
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
