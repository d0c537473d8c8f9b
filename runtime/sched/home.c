#include "sched/home.h"

#include "sched/base/hooks.h"
#include "sched/idle.h"
#include "sched/switch.h"
#include "stack/stacks.h"

/* Each run away from home adds to a thread's score, and each wake from elsewhere takes one off. */
enum { AWAY_RUN = 4, MOST_AWAY = 32, MOST_PULLS = 64, MOST_MOVED_PAGES = 64 };
/* How many more threads per carrier a node may have than another. Threads that are made together
 * mostly work together, so a few of them stay together. */
enum { SLACK_FOR_NEW = 1, SLACK_FOR_PULLED = 3 };

/* The sibling that counts the residents. */
static struct node *eldest(struct node *node)
{
	return node->spans_machine ? node : nodes[node->index];
}

/* Threads per carrier, in sixteenths. */
static int load_of(struct node *node)
{
	return LOAD(&eldest(node)->residents, relaxed) * 16 /
	       (int)topology.nodes[node->index].carrier_count;
}

void home_note_connection(struct thread *self, unsigned cpu)
{
	self->place.accepted_on = 0;
	for (unsigned i = 0; i < topology.node_count; i++)
		if (mask_has(&topology.nodes[i].cpus, cpu))
			self->place.accepted_on = i + 1;
}

struct node *home_usual(struct thread *t)
{
	return node_is_for_hogs(t->place.home) ? nodes[MAX(stack_adopt(t->context.tls), 0)] :
						 t->place.home;
}

struct node *home_choose(struct thread *parent)
{
	struct node *own = home_usual(parent);

	if (topology.node_count == 1 || own->class)
		return own;
	if (parent->place.accepted_on)
		own = nodes[parent->place.accepted_on - 1];
	struct node *best = own;
	int least = load_of(best) - SLACK_FOR_NEW * 16;

	for (unsigned i = 1; i < own->peer_count; i++) {
		struct node *node = nodes[own->by_distance[i]];

		if (node == eldest(node) && load_of(node) < least) {
			least = load_of(node);
			best = node;
		}
	}
	return best;
}

static bool counts_residents(const struct node *node)
{
	return unlikely(topology.node_count > 1 || node->class);
}

void home_enter(struct thread *t, struct node *near)
{
	int node = stack_adopt(t->context.tls);

	/* Any other stack has been touched by the parent. */
	t->place.home =
		node >= 0 && !near->class && near->index != (unsigned)node ? nodes[node] : near;
	if (counts_residents(t->place.home))
		FETCH(add, &eldest(t->place.home)->residents, 1, relaxed);
}

void home_release(struct node *node)
{
	if (counts_residents(node) && FETCH(sub, &eldest(node)->residents, 1, acq_rel) == 1 &&
	    node->class)
		sched_hooks.end_class(node);
}

void home_change(struct thread *t, struct node *node)
{
	struct node *old = t->place.home;

	if (counts_residents(node))
		FETCH(add, &eldest(node)->residents, 1, relaxed);
	t->place.home = node;
	home_release(old);
}

/* The thread's control block, and as much of the stack below it as is in use. */
static void move_pages_of(struct thread *t, int memory_id)
{
	uintptr_t pages[MOST_MOVED_PAGES], top = ALIGN_DOWN(t->context.tls, PAGE_BYTES);
	uintptr_t bottom = ALIGN_DOWN(t->context.sp, PAGE_BYTES);
	int targets[MOST_MOVED_PAGES], results[MOST_MOVED_PAGES];
	size_t count = 0;

	pages[count++] = top;
	for (uintptr_t page = bottom; page != top && count < MOST_MOVED_PAGES; page += PAGE_BYTES) {
		pages[count++] = page;
		if (top - bottom > 1024 * MIB) /* not a stack of glibc's: its end is unknown */
			break;
	}
	for (size_t i = 0; i < count; i++)
		targets[i] = memory_id;
	sys(SYS_move_pages, 0, count, pages, targets, results, 0);
}

static void rehome(struct thread *t, struct node *node)
{
	t->place.away_score = t->place.pulls = 0;
	if (nodes_are_siblings(t->place.home, node)) {
		t->place.home = node;
		return;
	}
	home_change(t, node);
	count(COUNT_REHOMED);
	stack_note_move(t->context.tls, node->index);
	if (node->memory_id >= 0)
		move_pages_of(t, node->memory_id);
}

/* A wake across NUMA nodes costs a kernel wake, so a steady partner draws a thread over. */
static bool is_drawn_over(struct carrier *self, struct thread *t, bool by_thread)
{
	t->place.away_score -= t->place.away_score > 0;
	t->place.pulls =
		by_thread && t->place.pulled_to == self->node->index ? t->place.pulls + 1 : 0;
	t->place.pulled_to = self->node->index;
	if (t->place.pulls != MOST_PULLS || t->place.settled || t->place.home->spans_machine ||
	    self->node->spans_machine)
		return false;
	t->place.pulls = 0;
	if (load_of(self->node) >= load_of(t->place.home) + SLACK_FOR_PULLED * 16)
		return false;
	rehome(t, self->node);
	return true;
}

OUT_OF_LINE bool home_send(struct carrier *self, struct thread *t, bool by_thread, bool runs_next)
{
	bool is_sibling = nodes_are_siblings(t->place.home, self->node);

	/* A hand-off is worth a run away from its descriptors. */
	if (is_sibling && self->adopts)
		t->place.home = self->node;
	if (is_sibling ? (by_thread && runs_next) || self->adopts :
			 is_drawn_over(self, t, by_thread))
		return false;
	idle_offer(t->place.home, t);
	return true;
}

OUT_OF_LINE bool home_takes_back(struct carrier *self, struct thread *t, bool for_long)
{
	bool may_stay = !self->node->spans_machine && !t->place.home->spans_machine;

	if (may_stay)
		home_note_away(self, t, for_long);
	else
		idle_offer(t->place.home, t);
	return !may_stay;
}

OUT_OF_LINE void home_note_away(struct carrier *self, struct thread *t, bool for_long)
{
	t->place.away_score += AWAY_RUN;
	if (for_long || t->place.away_score >= MOST_AWAY)
		rehome(t, self->node);
}

long thread_settle_on_node(struct thread *self, struct node *node)
{
	if (self->place.home->class)
		return STEP_RETURN;
	self->place.settled = true;
	if (self->place.home != node)
		rehome(self, node);
	return nodes_are_siblings(kthread_self()->node, node) ? STEP_RETURN :
								step_then(self, STEP_MOVE, NULL);
}
