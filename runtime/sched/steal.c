#include "sched/steal.h"

#include "sched/home.h"
#include "sched/idle.h"
#include "sched/pick.h"
#include "sched/poll_set.h"
#include "sched/wait.h"

/* How long threads wait for their own node before another one takes them. */
#define REMOTE_DELAY (500 * MICROSECOND)
/* How long a sibling's events do. */
#define NEGLECT (200 * MICROSECOND)

enum reach { SAME_CACHE, OTHER_CACHES, WHOLE_NODE };

/* Takes what a carrier has left waiting while it runs one thread for long. */
static struct thread *relieve(struct carrier *victim, int64_t now)
{
	struct kthread *holder = LOAD(&victim->holder, relaxed);
	struct thread *running = holder ? LOAD(&holder->current, relaxed) : NULL;

	if (!running || (int64_t)(clock_ticks() - LOAD(&holder->switched_at, relaxed)) <
				(int64_t)HOUSEKEEPING_TICKS)
		return NULL;
	wheel_advance(&victim->timers, now, timer_wake_thread);
	if (carrier_has_batch(victim))
		sched_hooks.flush(victim);
	if (!LOAD(&victim->run_next, relaxed))
		return NULL;
	running->run.keeps_running = true; /* only a hint, so a race does no harm */
	return EXCHANGE(&victim->run_next, NULL, acquire);
}

static bool within(enum reach reach, struct carrier *self, struct carrier *victim)
{
	return reach == WHOLE_NODE || (LOAD(&victim->cache, relaxed) ==
				       LOAD(&self->cache, relaxed)) == (reach == SAME_CACHE);
}

static struct thread *steal_from_carriers(struct carrier *self, struct node *node, enum reach reach,
					  int64_t now)
{
	/* Each thief starts at another place, so they do not all fall on one victim. */
	struct carrier *first = LOAD(&node->first_carrier, acquire);
	struct carrier *last = node == self->node ? self : first, *victim = last;
	struct thread *t = NULL;

	do {
		victim = LOAD(&victim->next, acquire) ?: first;
		if (victim == self || !within(reach, self, victim))
			continue;
		/* One at a time from afar: the rest may yet run next to their memory. */
		if (node != self->node)
			t = runq_pop(&victim->queue);
		else if (runq_steal(&self->queue, &victim->queue))
			t = runq_pop(&self->queue);
		t = t ?: shared_queue_take(&victim->inbox, 1) ?: relieve(victim, now);
	} while (!t && victim != last && !carrier_has_work(self));
	return t;
}

/* The thread moves in, and its descriptors follow. */
static struct thread *steal_from_sibling(struct carrier *self, struct node *node, int64_t now)
{
	if (!node_needs_help(node))
		return NULL;
	struct thread *t = shared_queue_take(&node->ready, 1)	     ?:
				   shared_queue_take(&node->hogs, 1) ?:
				   steal_from_carriers(self, node, WHOLE_NODE, now);

	if (!t && poll_set_poll_if_older(node, now, NEGLECT))
		t = shared_queue_take(&node->ready, 1);
	if (t && t->place.home == node)
		t->place.home = self->node;
	self->idle.has_robbed = t;
	return t;
}

/* A carrier that nobody has called looks at one, and the next time at another. If each balancer
 * looked at all, their lines would move with the square of the carriers. */
static uint64_t siblings_to_look_at(struct carrier *self)
{
	uint64_t full = LOAD(&full_nodes, relaxed) & self->node->siblings;

	if (!full || self->idle.was_called || self->idle.has_robbed)
		return full;
	uint64_t unseen = full & self->idle.unseen ?: full;
	uint64_t one = 1UL << node_sibling_among(self->node, unseen)->number;

	self->idle.unseen = unseen & ~one;
	return one;
}

static struct thread *steal_from_siblings(struct carrier *self, int64_t now)
{
	struct thread *t = NULL;

	FOR_EACH_SIBLING(sibling, self->node, siblings_to_look_at(self))
		if (carrier_has_work(self) || (t = steal_from_sibling(self, sibling, now)))
			break;
	return t;
}

static struct thread *steal_from_afar(struct carrier *self, struct node *node, int64_t now)
{
	int64_t since = LOAD(&node->backlog.since, relaxed);

	if (!since || now - since < REMOTE_DELAY)
		return NULL;
	struct thread *hog = shared_queue_take(&node->hogs, 1);
	struct thread *t = hog ? hog : shared_queue_take(&node->ready, 1);

	if (!t)
		t = steal_from_carriers(self, node, WHOLE_NODE, now);
	if (!t) {
		STORE(&node->backlog.since, 0, relaxed);
		return NULL;
	}
	if (t->place.settled) {
		idle_offer(node, t);
		return NULL;
	}
	count(COUNT_REMOTE_STEALS);
	home_note_away(self, t, hog);
	return t;
}

/* In `by_distance`. */
static unsigned first_remote(const struct node *node)
{
	return 1 + (node->siblings ? __builtin_popcountl(node->siblings) : 0);
}

static void note_cache(struct carrier *self)
{
	if (!self->node->has_caches)
		return;
	uint16_t cache = topology_current_cache();

	if (LOAD(&self->cache, relaxed) != cache)
		STORE(&self->cache, cache, relaxed);
}

struct thread *steal(struct carrier *self, int64_t now)
{
	struct node *own = self->node;

	note_cache(self);
	struct thread *t =
		steal_from_carriers(self, own, own->has_caches ? SAME_CACHE : WHOLE_NODE, now);

	if (!t && own->has_caches)
		t = steal_from_carriers(self, own, OTHER_CACHES, now);
	if (!t && own->siblings && (self->idle.searching || self->idle.has_robbed))
		t = steal_from_siblings(self, now);
	if (!t && LOAD(&own->backlog.since, relaxed))
		STORE(&own->backlog.since, 0, relaxed);
	for (unsigned i = first_remote(own); i < own->peer_count && !t && !carrier_has_work(self);
	     i++)
		t = steal_from_afar(self, nodes[own->by_distance[i]], now);
	if (!t)
		return pick_local(self); /* a victim's timers may have woken some */
	count(COUNT_STEALS);
	return t;
}

bool steal_could_find_in(struct node *node)
{
	if (shared_queue_length(&node->ready) || shared_queue_length(&node->hogs))
		return true;
	FOR_EACH_CARRIER(c, node)
		if (carrier_backlog(c))
			return true;
	return false;
}

bool steal_could_find(struct node *node)
{
	if (steal_could_find_in(node))
		return true;
	FOR_EACH_SIBLING(sibling, node, LOAD(&full_nodes, relaxed))
		if (node_needs_help(sibling) && steal_could_find_in(sibling))
			return true;
	return false;
}

/* Threads that run or wait, for each carrier, in sixteenths. */
static unsigned load_of(struct node *node)
{
	return 16 * node_runnable_count(node) / LOAD(&node->carrier_count, relaxed);
}

OUT_OF_LINE bool steal_offer(struct carrier *self, struct thread *t)
{
	struct node *own = self->node;

	self->offers.is_due = false;
	self->offers.unasked = self->offers.unasked ?: own->siblings;
	struct node *sibling = node_sibling_among(own, self->offers.unasked);
	unsigned theirs = load_of(sibling);

	if (!nodes_are_siblings(t->place.home, own) || load_of(own) <= theirs + theirs / 2 + 16) {
		self->offers.unasked &= ~(1UL << sibling->number);
		return false;
	}
	t->place.home = sibling;
	idle_offer(sibling, t);
	return true;
}

void steal_note_backlog(struct carrier *c, int64_t now)
{
	struct node *node = c->node;

	if (c == carrier_self())
		note_cache(c);
	if (first_remote(node) == node->peer_count || LOAD(&node->idle.sleeper_count, relaxed))
		return;
	/* The carrier is about to run one of its threads itself, unless it is busy with one. */
	unsigned waiting = runq_length(&c->queue) + !!LOAD(&c->run_next, relaxed) +
			   LOAD(&node->ready.length, relaxed) + LOAD(&node->hogs.length, relaxed);
	int64_t since = LOAD(&node->backlog.since, relaxed);

	if (waiting <= !LOAD(&LOAD(&c->holder, relaxed)->current, relaxed))
		return;
	if (!since)
		STORE(&node->backlog.since, now, relaxed);
	if (!since || now - MAX(since, LOAD(&node->backlog.called_at, relaxed)) < REMOTE_DELAY)
		return;
	STORE(&node->backlog.called_at, now, relaxed);
	for (unsigned i = first_remote(node); i < node->peer_count; i++) {
		struct node *other = nodes[node->by_distance[i]];

		if (LOAD(&other->idle.sleeper_count, relaxed)) {
			idle_notify(other);
			return;
		}
	}
}
