#include "sched/node.h"

/* The fewer, the less their lines move. One alone would need a sibling for every overlap. */
enum { FEWEST_TOGETHER = 2 };

PER_ACTIVATION struct node *nodes[MAX_NODES + MOST_CLASSES];
PER_ACTIVATION _Atomic unsigned node_total;
PER_ACTIVATION unsigned poll_set_count;
PER_ACTIVATION_BUSY _Atomic uint64_t full_nodes;

/* Each activation fills these afresh, and touches only those that its machine needs. */
static TABLE union {
	struct node node;
	_Alignas(PAGE_BYTES) char page[PAGE_BYTES];
} pages[MAX_NODES];

/* The carriers of the siblings before this place among them. */
static unsigned carriers_before(const struct node *node, unsigned place)
{
	unsigned parts = __builtin_popcountl(node->siblings) + 1;
	unsigned all = topology.nodes[node->index].carrier_count;

	return place * (all / parts) + MIN(place, all % parts);
}

static unsigned place_of(const struct node *node)
{
	return __builtin_popcountl(node->siblings & ((1UL << node->number) - 1));
}

unsigned node_share(const struct node *node)
{
	unsigned place = place_of(node);

	return MAX(carriers_before(node, place + 1) - carriers_before(node, place), 1);
}

void node_pin(const struct node *node, unsigned rank, pid_t tid)
{
	if (!node->spans_machine)
		topology_pin(tid, node->index, carriers_before(node, place_of(node)) + rank);
}

static void add_node(unsigned index)
{
	unsigned number = FETCH(add, &node_total, 1, relaxed);

	topology_bind(index, &pages[number], PAGE_BYTES);
	nodes[number] = &pages[number].node;
	*nodes[number] = (struct node){
		.index = index,
		.number = number,
		.poll_set = number % MOST_POLL_SETS,
		.memory_id = topology.nodes[index].memory_id,
		.has_caches = topology.nodes[index].has_caches,
		.residents = !number, /* the main thread */
	};
}

static void meet_peers(struct node *node)
{
	node->by_distance[node->peer_count++] = node->number;
	for (unsigned near = 0; near < topology.node_count; near++) {
		FOR_EACH_NODE(peer) {
			if (peer == node ||
			    peer->index != topology.nodes[node->index].by_distance[near])
				continue;
			node->by_distance[node->peer_count++] = peer->number;
			node->siblings |= (uint64_t)!near << peer->number;
		}
	}
	STORE(&node->carrier_count, node_share(node), relaxed);
	if (node->siblings)
		FETCH(or, &full_nodes, 1UL << node->number, relaxed);
}

void nodes_init(void)
{
	unsigned together = MAX(FEWEST_TOGETHER,
				ALIGN_UP(topology.carrier_count, MOST_POLL_SETS) / MOST_POLL_SETS);

	for (unsigned i = 0; i < topology.node_count; i++)
		add_node(i);
	for (unsigned i = 0; i < topology.node_count && topology.node_count < MOST_POLL_SETS; i++)
		for (unsigned parts = topology.nodes[i].carrier_count / together; parts > 1;
		     parts--)
			add_node(i);
	FOR_EACH_NODE(node)
		meet_peers(node);
	poll_set_count = MIN(first_class_nodes(), MOST_POLL_SETS);
}
