#include "sched/home.h"

#include "sched/idle.h"
#include "sched/stacks.h"

/* Each run away from home adds to a thread's score, and each wake from elsewhere takes one off. */
enum { AWAY_RUN = 4, MOST_AWAY = 32, MOST_PULLS = 64, MOST_MOVED_PAGES = 64 };
/* How many more threads per carrier a node may have than another. Threads that are made together
 * mostly work together, so a few of them stay together. */
enum { SLACK_FOR_NEW = 1, SLACK_FOR_PULLED = 3 };

/* Threads per carrier, in sixteenths. */
static int load_of(const struct node *node)
{
	return LOAD(&node->residents, relaxed) * 16 / (int)node->carrier_count;
}

struct node *home_choose(struct thread *parent)
{
	struct node *best = parent->home;

	if (topology.node_count == 1)
		return best;
	int least = load_of(best) - SLACK_FOR_NEW * 16;

	for (unsigned i = 1; i < topology.node_count; i++) {
		struct node *node = topology.nodes[parent->home->by_distance[i]];

		if (load_of(node) < least) {
			least = load_of(node);
			best = node;
		}
	}
	return best;
}

void home_enter(struct thread *t, struct thread *parent)
{
	struct node *node = stack_adopt(t->context.tls);

	/* Any other stack has been touched by the parent. */
	t->home = node ? node : parent->home;
	if (topology.node_count > 1)
		FETCH(add, &t->home->residents, 1, relaxed);
}

void home_leave(struct thread *t)
{
	if (topology.node_count > 1 && t->home)
		FETCH(sub, &t->home->residents, 1, relaxed);
}

void home_note_away(struct carrier *self, struct thread *t, bool for_long)
{
	if (!for_long)
		return;
	home_leave(t);
	t->home = self->node;
	FETCH(add, &t->home->residents, 1, relaxed);
}
