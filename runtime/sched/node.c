#include "sched/node.h"

PER_ACTIVATION struct node *nodes[MAX_NODES + MOST_CLASSES];
PER_ACTIVATION _Atomic unsigned node_total;

/* Each activation fills these afresh, and touches only those that its machine needs. */
static TABLE union {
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
			.carrier_count = plan->carrier_count,
			.peer_count = topology.node_count,
			.has_caches = plan->has_caches,
			.residents = !i, /* the main thread */
		};
		memcpy(nodes[i]->by_distance, plan->by_distance, sizeof(plan->by_distance));
	}
	STORE(&node_total, topology.node_count, release);
}
