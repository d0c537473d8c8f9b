/* node.h - what a few carriers share: two queues, the list of idle ones, and a set of descriptors
 * to poll. A NUMA node with many carriers is split into several of these, its *siblings*. Each
 * class but the first (kernel/class.h) has one node of its own, which spans the machine. So have
 * the first class's hogs, if they are many (kernel/hogs.c). */
#pragma once

#include "numa/topology.h"
#include "sched/thread.h"

struct shared_queue {
	LOCK(shared_queue) lock;
	_Atomic uint32_t length;
	struct thread *first, *last;
} CACHE_ALIGNED;

/* Each set takes one of the program's descriptors. Past that many, nodes grow or share sets. */
enum { MOST_CLASSES = 16, MOST_POLL_SETS = 16 };

struct node {
	unsigned index;	   /* of its NUMA node, in the placement; 0 if it spans the machine */
	unsigned number;   /* in `nodes` */
	uint64_t siblings; /* a bit for each one's number */
	uint8_t poll_set;
	int memory_id; /* the kernel's node for its memory; -1 leaves that to the kernel */
	struct carrier *_Atomic first_carrier; /* the rest follow by `next`, and none ever leaves */
	_Atomic unsigned carrier_count;	       /* those on duty */
	uint8_t class;
	bool spans_machine;
	bool is_guest; /* its carriers may get less CPU time than others, who must not wait for them
			*/
	bool has_caches;		/* its CPUs do not all share one last-level cache */
	uint8_t peer_count;		/* the nodes of its class */
	uint8_t by_distance[MAX_NODES]; /* those, starting with this one */
	struct shared_queue ready;	/* woken from outside a carrier, or spilled from one */
	struct shared_queue hogs;	/* preempted: they get at most half of a busy carrier */
	struct {
		LOCK(idle) lock;
		_Atomic int32_t debt; /* see idle.c */
		struct list sleepers;
		_Atomic uint32_t sleeper_count;
		_Atomic uint32_t searcher_count;
		_Atomic uint32_t awake_count;
		_Atomic int32_t usual_gap;	  /* from one carrier's getting up to the next */
		_Atomic int32_t usual_wait;	  /* of the threads that end a carrier's lull */
		_Atomic uint32_t thrifty_backlog; /* see idle_set_thrift() */
		struct carrier *_Atomic balancer;
		_Atomic int64_t worked_at, full_at;
	} idle CACHE_ALIGNED;
	struct {
		_Atomic int64_t since; /* 0 if one of its carriers has been idle since */
		_Atomic int64_t called_at;
	} backlog CACHE_ALIGNED;
	/* Threads whose home is it or a sibling; kept in the first of those. Not counted in the
	 * first class if there is one NUMA node. */
	_Atomic int residents CACHE_ALIGNED;
};

/* First one for each NUMA node, then their siblings, then those that span the machine. */
extern struct node *nodes[MAX_NODES + MOST_CLASSES];
extern _Atomic unsigned node_total; /* only grows; its release hands over the new one */

/* NOLINTBEGIN(bugprone-macro-parentheses): `node` is a name */
#define FOR_EACH_NODE(node)                        \
	for (typeof(**nodes) **at_ = nodes, *node; \
	     at_ < nodes + LOAD(&node_total, acquire) && (node = *at_, true); at_++)
/* NOLINTEND(bugprone-macro-parentheses) */

extern unsigned poll_set_count;
/* Bits for the nodes that have siblings, and have lately had no sleeping carrier. Only hints. */
extern _Atomic uint64_t full_nodes;

/* After topology_init(). */
void nodes_init(void);
/* How many of its NUMA node's carriers are this one's: one at least. */
unsigned node_share(const struct node *node);
/* Pins a kernel thread where the node's carrier of this rank belongs; 0 is the caller. */
void node_pin(const struct node *node, unsigned rank, pid_t tid);

/* Those of the first class, but for its hogs'. They begin `nodes`. */
static inline unsigned first_class_nodes(void)
{
	return nodes[0]->peer_count;
}

static inline bool nodes_are_siblings(const struct node *a, const struct node *b)
{
	return a == b || (a->index == b->index && !a->spans_machine && !b->spans_machine);
}

static inline bool node_is_for_hogs(const struct node *node)
{
	return node->spans_machine && !node->class;
}

/* The next sibling after this node that is in the set, going round; or NULL. */
static inline struct node *node_sibling_among(const struct node *node, uint64_t set)
{
	set &= node->siblings;
	if (likely(!set))
		return NULL;
	return nodes[__builtin_ctzl(set >> node->number << node->number ?: set)];
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `sibling` is a name */
#define FOR_EACH_SIBLING(sibling, own, set)                                             \
	for (uint64_t left_ = (own)->siblings ? (set) : 0, once_ = 1; once_; once_ = 0) \
		for (struct node * sibling; (sibling = node_sibling_among(own, left_)); \
		     left_ &= ~(1UL << sibling->number))
/* NOLINTEND(bugprone-macro-parentheses) */

static OUT_OF_LINE __attribute__((unused)) struct node *
node_sibling_with_sleepers(const struct node *node)
{
	FOR_EACH_SIBLING(sibling, node, node->siblings)
		if (LOAD(&sibling->idle.sleeper_count, relaxed))
			return sibling;
	return NULL;
}

/* Are all its carriers at work? One that is on its way there calls for help if it needs any. */
static inline bool node_needs_help(struct node *node)
{
	return !LOAD(&node->idle.sleeper_count, relaxed) &&
	       !LOAD(&node->idle.searcher_count, relaxed);
}

static inline uint32_t shared_queue_length(struct shared_queue *queue)
{
	return LOAD(&queue->length, seq_cst);
}

static inline void shared_queue_push(struct shared_queue *queue, struct thread *t)
{
	t->run.next = NULL;
	lock(&queue->lock);
	*(queue->first ? &queue->last->run.next : &queue->first) = t;
	queue->last = t;
	/* A full barrier: either a carrier going to sleep sees this, or the caller sees it asleep.
	 */
	FETCH(add, &queue->length, 1, seq_cst);
	unlock(&queue->lock);
}

/* Takes up to `most` threads, chained by `next`. */
static inline struct thread *shared_queue_take(struct shared_queue *queue, uint32_t most)
{
	if (!most || !shared_queue_length(queue))
		return NULL;
	lock(&queue->lock);
	uint32_t length = LOAD(&queue->length, relaxed), taken = MIN(most, length);
	struct thread *first = queue->first, *last = first;

	if (first) {
		for (uint32_t i = 1; i < taken; i++)
			last = last->run.next;
		queue->first = last->run.next;
		last->run.next = NULL;
		STORE(&queue->length, length - taken, relaxed);
	}
	unlock(&queue->lock);
	return first;
}

static inline bool node_is_awake(struct node *node)
{
	return LOAD(&node->idle.awake_count, seq_cst);
}

/* Sets or clears its bit in a hint for its siblings, such as `full_nodes`. */
static inline void node_mark(_Atomic uint64_t *bits, const struct node *node, bool value)
{
	if (!node->siblings || (LOAD(bits, relaxed) >> node->number & 1) == value)
		return;
	if (value)
		FETCH(or, bits, 1UL << node->number, relaxed);
	else
		FETCH(and, bits, ~(1UL << node->number), relaxed);
}
