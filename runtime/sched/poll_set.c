#include "sched/poll_set.h"

#include "sched/base/hooks.h"

/* A busy carrier that polls this often needs no help: a sleeper would only pull its threads away.
 */
#define RECENT_POLL (100 * MICROSECOND)

static PER_ACTIVATION struct poll_set {
	struct carrier *_Atomic sleepers[2]; /* both only while its node is quiet */
	_Atomic int64_t polled_at;	     /* by others than its own carriers */
	_Atomic unsigned full_polls;	     /* in a row: each has left events with the kernel */
} CACHE_ALIGNED sets[MOST_POLL_SETS];

/* Bits for the nodes whose sets have had several of those. */
static PER_ACTIVATION_BUSY _Atomic uint64_t lagging_nodes;

static struct poll_set *set_of(const struct node *node)
{
	return &sets[node->poll_set];
}

bool poll_set_has_sleeper(const struct node *node)
{
	return LOAD(&set_of(node)->sleepers[0], seq_cst) ||
	       LOAD(&set_of(node)->sleepers[1], seq_cst);
}

bool poll_set_holds(const struct carrier *c)
{
	return c == LOAD(&set_of(c->node)->sleepers[0], relaxed) ||
	       c == LOAD(&set_of(c->node)->sleepers[1], relaxed);
}

void poll_sets_ring(void)
{
	for (unsigned i = 0; i < 2 * poll_set_count; i++) {
		struct carrier *c = LOAD(&sets[i / 2].sleepers[i % 2], seq_cst);

		if (c)
			carrier_ring(c);
	}
}

bool poll_set_poll(struct node *node, int64_t deadline)
{
	enum { LAGGING = 4 };
	bool is_full = sched_hooks.poll(node->poll_set, deadline);
	unsigned before = node->siblings ? LOAD(&set_of(node)->full_polls, relaxed) : 0;

	if (node->siblings) {
		UPDATE(&set_of(node)->full_polls, is_full ? MIN(before + 1, LAGGING) : 0);
		node_mark(&lagging_nodes, node, is_full && before == LAGGING);
	}
	return is_full;
}

void poll_set_note_poll(struct carrier *self, int64_t now)
{
	STORE(&self->polled_at, now, relaxed);
	self->head_at_poll = LOAD(&self->queue.head, relaxed);
}

static int64_t last_poll(struct node *node)
{
	int64_t last = LOAD(&set_of(node)->polled_at, relaxed);

	FOR_EACH_CARRIER(c, node)
		last = MAX(last, LOAD(&c->polled_at, relaxed));
	return last;
}

bool poll_set_is_served(struct node *own, int64_t now)
{
	FOR_EACH_NODE(node)
		if (!node->is_guest && set_of(node) == set_of(own) && node_is_awake(node))
			return now - last_poll(own) <= RECENT_POLL;
	return false;
}

struct carrier *_Atomic *poll_set_take_place(struct carrier *self)
{
	struct poll_set *set = set_of(self->node);

	for (int i = 0; i < 2; i++)
		if (CAS(&set->sleepers[i], &(struct carrier *){ NULL }, self))
			return &set->sleepers[i];
	return NULL;
}

bool poll_set_poll_if_older(struct node *node, int64_t now, int64_t span)
{
	struct poll_set *set = set_of(node);

	if (poll_set_has_sleeper(node) || now - last_poll(node) < span)
		return false;
	STORE(&set->polled_at, now, relaxed);
	poll_set_poll(node, 0);
	return true;
}

static void help_to_poll(struct carrier *self)
{
	uint64_t lagging = LOAD(&lagging_nodes, relaxed);
	struct node *sibling = node_sibling_among(self->node, lagging);

	if (likely(!sibling) || lagging >> self->node->number & 1)
		return;
	self->adopts = true;
	poll_set_poll(sibling, 0);
	self->adopts = false;
}

bool poll_set_poll_in_passing(struct carrier *self, int64_t now, int64_t span, unsigned rounds)
{
	bool is_full;

	if (now - LOAD(&self->polled_at, relaxed) < span || poll_set_has_sleeper(self->node))
		return false;
	poll_set_note_poll(self, now);
	while ((is_full = poll_set_poll(self->node, 0)) && --rounds)
		continue;
	if (!is_full && runq_length(&self->queue) < SHORT_QUEUE)
		help_to_poll(self);
	return !is_full;
}
