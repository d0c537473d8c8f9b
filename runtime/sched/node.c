#include "sched/node.h"

PER_ACTIVATION struct node *nodes[MAX_NODES];

/* Each activation fills these afresh, and touches only those that its machine needs. */
static union {
	struct node node;
	_Alignas(PAGE_BYTES) char page[PAGE_BYTES];
} pages[MAX_NODES];

void nodes_init(void)
{
	for (unsigned i = 0; i < topology.node_count; i++) {
		const struct node_plan *plan = &topology.nodes[i];

		topology_bind(i, &pages[i], PAGE_BYTES);
		nodes[i] = &pages[i].node;
		*nodes[i] = (struct node){
			.index = i,
			.memory_id = plan->memory_id,
			.first_carrier = plan->first_carrier,
			.carrier_count = plan->carrier_count,
			.has_caches = plan->has_caches,
			.residents = !i, /* the main thread */
		};
		memcpy(nodes[i]->by_distance, plan->by_distance, sizeof(plan->by_distance));
	}
}
