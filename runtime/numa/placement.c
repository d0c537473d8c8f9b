#include "numa/placement.h"

#include "base/memory.h"
#include "base/sys.h"

enum { LIST_BYTES = 120 };

/* What a list picks out of `usable`. False, with those that are not there, if it names others. */
static bool resolve(const struct id_list *list, const struct cpu_mask *usable,
		    struct cpu_mask *picked, struct cpu_mask *missing)
{
	unsigned rank = 0;

	memset(picked, 0, sizeof(*picked));
	memset(missing, 0, sizeof(*missing));
	MASK_FOR_EACH(id, usable) {
		if (!list->given ||
		    mask_has(&list->ids, list->relative ? rank : id) != list->inverted)
			mask_add(picked, id);
		rank++;
	}
	MASK_FOR_EACH(id, &list->ids)
		if (!list->inverted && (list->relative ? id >= rank : !mask_has(usable, id)))
			mask_add(missing, id);
	return !mask_count(missing) && mask_count(picked);
}

static bool pick(const char *noun, const struct id_list *list, const struct cpu_mask *usable,
		 struct cpu_mask *picked, char error[PLACEMENT_ERROR_BYTES])
{
	char wrong[LIST_BYTES], right[LIST_BYTES];
	struct cpu_mask missing;

	if (resolve(list, usable, picked, &missing))
		return true;
	mask_format(usable, right, sizeof(right));
	if (mask_count(&missing))
		text_format(error, PLACEMENT_ERROR_BYTES,
			    "%s %s%s does not exist or is not allowed; usable %ss: %s", noun,
			    list->relative ? "+" : "", mask_format(&missing, wrong, sizeof(wrong)),
			    noun, right);
	else
		text_format(error, PLACEMENT_ERROR_BYTES, "the list leaves no %s; usable %ss: %s",
			    noun, noun, right);
	return false;
}

bool placement_restrict(struct machine *machine, const struct options *wanted,
			char error[PLACEMENT_ERROR_BYTES])
{
	struct cpu_mask usable = { { 0 } }, nodes, cpus;

	MASK_FOR_EACH(cpu, &machine->allowed)
		mask_add(&usable, machine->nodes[machine->node_of[cpu]].id);
	if (!pick("node", &wanted->nodes, &usable, &nodes, error))
		return false;
	memset(&usable, 0, sizeof(usable));
	MASK_FOR_EACH(cpu, &machine->allowed)
		if (mask_has(&nodes, machine->nodes[machine->node_of[cpu]].id))
			mask_add(&usable, cpu);
	if (!pick("CPU", &wanted->cpus, &usable, &cpus, error))
		return false;
	machine->allowed = cpus;
	return true;
}

bool placement_confine(const struct options *wanted, char error[PLACEMENT_ERROR_BYTES])
{
	if (!wanted->cpus.given && !wanted->nodes.given)
		return true;
	struct machine *machine = pages_map(sizeof(*machine));
	long result = -ENOMEM;
	bool known = true;

	if (machine) {
		machine_detect(machine);
		known = placement_restrict(machine, wanted, error);
		result = sys(SYS_sched_setaffinity, 0, sizeof(machine->allowed), &machine->allowed);
		pages_unmap(machine, sizeof(*machine));
	}
	if (known && result)
		text_format(error, PLACEMENT_ERROR_BYTES, "the CPUs cannot be set (errno %ld)",
			    -result);
	return known && !result;
}

/* Sorts places in the machine by distance from one. Equals go round from it, so that nodes do not
 * all turn to the same neighbour first. */
static void sort_by_distance(const struct machine *machine, unsigned from, uint8_t order[MAX_NODES])
{
	const uint8_t *distance = machine->nodes[from].distance;

	for (unsigned i = 0; i < machine->node_count; i++) {
		unsigned node = (from + i) % machine->node_count, at = i;

		for (; at > 1 && distance[order[at - 1]] > distance[node]; at--)
			order[at] = order[at - 1];
		order[at] = node;
	}
}

static bool spans_caches(const struct machine *machine, const struct cpu_mask *cpus)
{
	MASK_FOR_EACH(cpu, cpus)
		if (machine->cache_of[cpu] != machine->cache_of[mask_next(cpus, 0)])
			return true;
	return false;
}

/* Takes the nearest nodes until every carrier has a CPU. Returns how many CPUs they have. */
static unsigned choose_nodes(struct placement *plan, const struct machine *machine,
			     uint8_t places[MAX_NODES])
{
	uint8_t order[MAX_NODES];
	unsigned cpus = 0;

	sort_by_distance(machine, machine->start_node, order);
	for (unsigned i = 0; i < machine->node_count && cpus < plan->carrier_count; i++) {
		struct node_plan *node = &plan->nodes[plan->node_count];

		machine_node_cpus(machine, order[i], &node->cpus);
		if (!mask_count(&node->cpus))
			continue;
		cpus += mask_count(&node->cpus);
		node->id = (int)machine->nodes[order[i]].id;
		places[plan->node_count++] = order[i];
	}
	return cpus;
}

/* In proportion to the nodes' CPUs, and at least one each. */
static void share_carriers(struct placement *plan, unsigned cpus)
{
	unsigned given = 0;

	for (unsigned i = 0; i < plan->node_count; i++) {
		struct node_plan *node = &plan->nodes[i];
		unsigned left = plan->carrier_count - given, own = mask_count(&node->cpus);
		unsigned share = (left * own + cpus - 1) / MAX(cpus, 1);

		node->first_carrier = given;
		node->carrier_count = MIN(MAX(share, 1), left - (plan->node_count - 1 - i));
		given += node->carrier_count;
		cpus -= own;
	}
}

static void order_neighbours(struct placement *plan, const struct machine *machine,
			     const uint8_t places[MAX_NODES], unsigned index)
{
	struct node_plan *node = &plan->nodes[index];
	uint8_t order[MAX_NODES];
	unsigned listed = 0;

	sort_by_distance(machine, places[index], order);
	for (unsigned i = 0; i < machine->node_count; i++) {
		const struct machine_node *near = &machine->nodes[order[i]];

		if (node->memory_id < 0 && near->has_memory && !machine->has_policy &&
		    plan->node_count > 1)
			node->memory_id = (int)near->id;
		for (unsigned other = 0; other < plan->node_count; other++)
			if (places[other] == order[i])
				node->by_distance[listed++] = other;
	}
}

unsigned placement_usable_cpus(const struct cpu_mask *allowed, unsigned quota)
{
	unsigned cpus = mask_count(allowed);

	return MIN(MIN(quota ?: cpus, cpus), MAX_CARRIERS);
}

static unsigned count_carriers(const struct machine *machine, const struct options *wanted)
{
	return wanted->carriers ?: placement_usable_cpus(&machine->allowed, machine->quota);
}

void placement_plan(struct placement *plan, const struct machine *machine,
		    const struct options *wanted)
{
	unsigned cpus = mask_count(&machine->allowed);
	uint8_t places[MAX_NODES] = { 0 };

	plan->node_count = 0;
	plan->carrier_count = count_carriers(machine, wanted);
	if (wanted->pin == PIN_NONE && machine->node_count > 1)
		plan->nodes[plan->node_count++] =
			(struct node_plan){ .id = -1, .cpus = machine->allowed };
	else
		cpus = choose_nodes(plan, machine, places);
	share_carriers(plan, cpus);
	for (unsigned i = 0; i < plan->node_count; i++) {
		plan->nodes[i].memory_id = -1;
		plan->nodes[i].has_caches = spans_caches(machine, &plan->nodes[i].cpus);
		order_neighbours(plan, machine, places, i);
	}
}

static unsigned node_for_cpu(const struct placement *plan, const struct machine *machine,
			     unsigned cpu)
{
	unsigned node = plan->node_count - 1;

	while (node && plan->nodes[node].id != (int)machine->nodes[machine->node_of[cpu]].id)
		node--;
	return node;
}

void placement_follow(struct placement *plan, const struct machine *machine,
		      const struct options *wanted)
{
	struct cpu_mask cpus;

	plan->carrier_count = MAX(count_carriers(machine, wanted), plan->node_count);
	for (unsigned i = 0; i < plan->node_count; i++) {
		memset(&cpus, 0, sizeof(cpus));
		MASK_FOR_EACH(cpu, &machine->allowed)
			if (node_for_cpu(plan, machine, cpu) == i)
				mask_add(&cpus, cpu);
		plan->nodes[i].cpus = cpus;
	}
	share_carriers(plan, mask_count(&machine->allowed));
	for (unsigned i = 0; i < plan->node_count; i++)
		if (!mask_count(&plan->nodes[i].cpus))
			plan->nodes[i].cpus = machine->allowed;
}

void placement_carrier_cpus(const struct node_plan *node, unsigned rank, enum pinning pin,
			    struct cpu_mask *cpus)
{
	*cpus = node->cpus;
	if (pin != PIN_CPU || rank >= node->carrier_count)
		return;
	unsigned cpu = mask_next(&node->cpus, 0);

	for (rank %= MAX(mask_count(&node->cpus), 1); rank; rank--)
		cpu = mask_next(&node->cpus, cpu + 1);
	memset(cpus, 0, sizeof(*cpus));
	mask_add(cpus, cpu);
}
