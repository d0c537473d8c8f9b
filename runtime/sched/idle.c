#include "sched/idle.h"

#include "sched/pick.h"
#include "sched/steal.h"
#include "sched/wait.h"

#define SHORTEST_NAP (100 * MICROSECOND)
#define LONGEST_NAP MILLISECOND
/* Waking a balancer costs more than keeping one over a short lull. */
#define BALANCER_LINGERS (2 * MILLISECOND)
/* A node counts as full for this long afterwards, so that the bits seldom change. */
#define FULLNESS_LINGERS (50 * MILLISECOND)
/* A busy carrier that polls this often needs no help: a sleeper would only pull its threads away.
 */
#define RECENT_POLL (100 * MICROSECOND)
/* About what it costs to sleep and be woken, twice over. */
#ifndef SPIN
#define SPIN (60 * MICROSECOND)
#endif

struct sched_hooks sched_hooks;
PER_ACTIVATION_BUSY struct kthread *_Atomic sleeping_monitor;

static PER_ACTIVATION struct poll_set {
	struct carrier *_Atomic sleeper;
	_Atomic int64_t polled_at;   /* by others than its own carriers */
	_Atomic unsigned full_polls; /* in a row: each has left events with the kernel */
} CACHE_ALIGNED sets[MOST_POLL_SETS];

/* Bits for the nodes whose sets have had several of those. */
static PER_ACTIVATION_BUSY _Atomic uint64_t lagging_nodes;

static struct poll_set *set_of(const struct node *node)
{
	return &sets[node->poll_set];
}

static void mark(_Atomic uint64_t *bits, const struct node *node, bool value)
{
	if (!node->siblings || (LOAD(bits, relaxed) >> node->number & 1) == value)
		return;
	if (value)
		FETCH(or, bits, 1UL << node->number, relaxed);
	else
		FETCH(and, bits, ~(1UL << node->number), relaxed);
}

static bool is_awake(struct node *node)
{
	return LOAD(&node->idle.awake_count, seq_cst);
}

bool idle_any_awake(void)
{
	FOR_EACH_NODE(node)
		if (is_awake(node))
			return true;
	return false;
}

static bool has_sibling_to_watch(struct node *node, int64_t now)
{
	FOR_EACH_SIBLING(sibling, node, LOAD(&full_nodes, relaxed))
		if (!LOAD(&sibling->idle.sleeper_count, relaxed) ||
		    now - LOAD(&sibling->idle.full_at, relaxed) < BALANCER_LINGERS)
			return true;
	return false;
}

static bool is_watched(struct node *node)
{
	FOR_EACH_SIBLING(sibling, node, node->siblings)
		if (LOAD(&sibling->idle.balancer, relaxed))
			return true;
	return false;
}

/* Each begins with its own node, so that no node's line is read by all. */
static bool is_last_awake(struct carrier *self)
{
	unsigned total = LOAD(&node_total, acquire);

	for (unsigned i = 0; i < total; i++)
		if (LOAD(&nodes[(self->node->number + i) % total]->idle.awake_count, relaxed) != !i)
			return false;
	return true;
}

void idle_wake_poller(void)
{
	for (unsigned i = 0; i < poll_set_count; i++) {
		struct carrier *c = LOAD(&sets[i].sleeper, seq_cst);

		if (c)
			carrier_ring(c);
	}
}

static bool poll_set_of(struct node *node, int64_t deadline)
{
	enum { LAGGING = 4 };
	bool is_full = sched_hooks.poll(node->poll_set, deadline);
	unsigned before = node->siblings ? LOAD(&set_of(node)->full_polls, relaxed) : 0;

	if (node->siblings) {
		UPDATE(&set_of(node)->full_polls, is_full ? MIN(before + 1, LAGGING) : 0);
		mark(&lagging_nodes, node, is_full && before == LAGGING);
	}
	return is_full;
}

static void note_poll(struct carrier *self, int64_t now)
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

bool idle_poll_if_older(struct node *node, int64_t now, int64_t span)
{
	struct poll_set *set = set_of(node);

	if (LOAD(&set->sleeper, relaxed) || now - last_poll(node) < span)
		return false;
	STORE(&set->polled_at, now, relaxed);
	poll_set_of(node, 0);
	return true;
}

static void help_to_poll(struct carrier *self)
{
	uint64_t lagging = LOAD(&lagging_nodes, relaxed);
	struct node *sibling = node_sibling_among(self->node, lagging);

	if (likely(!sibling) || lagging >> self->node->number & 1)
		return;
	self->adopts = true;
	poll_set_of(sibling, 0);
	self->adopts = false;
}

bool idle_poll_in_passing(struct carrier *self, int64_t now, int64_t span, unsigned rounds)
{
	bool is_full;

	if (now - LOAD(&self->polled_at, relaxed) < span ||
	    LOAD(&set_of(self->node)->sleeper, relaxed))
		return false;
	note_poll(self, now);
	while ((is_full = poll_set_of(self->node, 0)) && --rounds)
		continue;
	if (!is_full && runq_length(&self->queue) < SHORT_QUEUE)
		help_to_poll(self);
	return !is_full;
}

/* A carrier leaves the sleepers as a searcher, so that nobody wakes another for the same work. */
static void rouse_locked(struct carrier *c)
{
	ASSERT_LOCKED(&c->node->idle.lock);
	struct node *node = c->node;

	list_remove(&node->idle.sleepers, &c->idle.link);
	c->idle.searching = true;
	FETCH(add, &node->idle.searcher_count, 1, seq_cst);
	FETCH(sub, &node->idle.sleeper_count, 1, seq_cst);
	FETCH(add, &node->idle.awake_count, 1, seq_cst);
	if (LOAD(&node->idle.balancer, relaxed) == c)
		STORE(&node->idle.balancer, NULL, relaxed);
	c->idle.asleep = false;
}

OUT_OF_LINE void idle_wake_one(struct node *node)
{
	struct kthread *sleeper = NULL;

	lock(&node->idle.lock);
	struct link *first = node->idle.sleepers.first;

	if (first && !LOAD(&node->idle.searcher_count, relaxed)) {
		/* The last to fall asleep has the warmest cache; the poller is best left to it. */
		struct carrier *c = LIST_ENTRY(first->previous, struct carrier, idle.link);

		if (c == LOAD(&set_of(node)->sleeper, relaxed))
			c = LIST_ENTRY(c->idle.link.previous, struct carrier, idle.link);
		sleeper = LOAD(&c->holder, relaxed);
		rouse_locked(c);
	}
	unlock(&node->idle.lock);
	if (sleeper && sleeper != kthread_self())
		kthread_ring(sleeper);
}

static void stop_searching(struct carrier *self)
{
	if (self->idle.searching) {
		self->idle.searching = false;
		FETCH(sub, &self->node->idle.searcher_count, 1, seq_cst);
	}
}

static struct thread *search(struct carrier *self, int64_t now, bool may_poll)
{
	wheel_advance(&self->timers, now, timer_wake_thread);
	pick_from_node(self);
	if (may_poll && !carrier_has_work(self)) {
		note_poll(self, now);
		poll_set_of(self->node, 0);
		pick_from_node(self);
	}
	struct thread *t = pick_local(self);

	if (!t)
		t = shared_queue_take(&self->node->hogs, 1);
	return t ? t : steal(self, now);
}

static bool take_poller_role(struct carrier *self, int64_t now)
{
	struct poll_set *set = set_of(self->node);
	struct carrier *none = NULL;
	bool others_poll = false;

	if (self->node->is_guest)
		return false;
	FOR_EACH_NODE(node)
		others_poll =
			others_poll || (!node->is_guest && set_of(node) == set && is_awake(node));
	return (!others_poll || now - last_poll(self->node) > RECENT_POLL) &&
	       CAS(&set->sleeper, &none, self);
}

/* Joins the sleepers, and may bring the deadline forward. True if it is to wait in the poller. */
static bool lie_down(struct carrier *self, int64_t now, int64_t *deadline)
{
	struct node *node = self->node;

	lock(&node->idle.lock);
	list_append(&node->idle.sleepers, &self->idle.link);
	FETCH(add, &node->idle.sleeper_count, 1, seq_cst);
	if (now - LOAD(&node->idle.full_at, relaxed) > FULLNESS_LINGERS)
		mark(&full_nodes, node, false);
	FETCH(sub, &node->idle.awake_count, 1, seq_cst);
	stop_searching(self);

	bool polls = take_poller_role(self, now);
	bool lull = !polls && now - LOAD(&node->idle.worked_at, relaxed) < BALANCER_LINGERS;

	self->idle.asleep = true;
	if (!LOAD(&node->idle.balancer, relaxed) &&
	    (lull || is_awake(node) || has_sibling_to_watch(node, now))) {
		STORE(&node->idle.balancer, self, relaxed);
		self->idle.nap_span = MIN(MAX(2 * self->idle.nap_span, SHORTEST_NAP), LONGEST_NAP);
		*deadline = MIN(*deadline, now + self->idle.nap_span);
	}
	unlock(&node->idle.lock);
	return polls;
}

static void rest(struct carrier *self, int64_t now)
{
	int64_t deadline = wheel_due(&self->timers);
	uint64_t began = clock_ticks();
	bool polls = lie_down(self, now, &deadline);

	/* Work that came before the count of sleepers went up has woken nobody. */
	if (!steal_could_find_in(self->node)) {
		if (polls)
			poll_set_of(self->node, deadline);
		else
			kthread_sleep(kthread_self(), deadline);
	}
	if (polls) {
		note_poll(self, clock_now());
		STORE(&set_of(self->node)->sleeper, NULL, seq_cst);
	}
	lock(&self->node->idle.lock);
	self->idle.was_called = !self->idle.asleep;
	if (self->idle.asleep)
		rouse_locked(self);
	unlock(&self->node->idle.lock);
	kthread_self()->cpu_mark.ticks += clock_ticks() - began;
}

static void note_full(struct node *node, int64_t now, bool has_more)
{
	STORE(&node->idle.full_at, now, relaxed);
	mark(&full_nodes, node, true);
	if (has_more || !is_watched(node))
		idle_notify(node);
}

static bool has_more_to_steal(struct carrier *self)
{
	return self->idle.has_robbed ? steal_could_find(self->node) :
				       steal_could_find_in(self->node);
}

static void get_up(struct carrier *self, int64_t now)
{
	struct node *node = self->node;

	stop_searching(self);
	self->idle.nap_span = 0;
	STORE(&node->idle.worked_at, now, relaxed);
	monitor_notify();
	if (!LOAD(&node->idle.sleeper_count, seq_cst)) {
		if (node->siblings)
			note_full(node, now, has_more_to_steal(self));
		return;
	}
	/* A carrier woken for nothing becomes the balancer. None is needed yet if a sleeper hears
	 * of I/O, and this one has no other thread to run soon. */
	bool has_balancer = LOAD(&node->idle.balancer, relaxed);
	bool needs_one = !LOAD(&set_of(node)->sleeper, seq_cst) || carrier_has_work(self) ||
			 wheel_due(&self->timers) < now + BALANCER_LINGERS ||
			 (!has_balancer && has_sibling_to_watch(node, now));

	self->idle.lacks_balancer = !has_balancer && !needs_one;
	if ((!has_balancer && needs_one) || has_more_to_steal(self))
		idle_notify(node);
}

/* The last carrier awake polls a little longer if its last lull was brief. It does so only where
 * other CPUs are idle, and gives way to whoever wants this one. */
static bool may_spin(struct carrier *self, int64_t lull)
{
	return self->idle.lull_was_brief && lull < SPIN &&
	       LOAD(&self->node->idle.sleeper_count, relaxed) + self->node->peer_count > 1 &&
	       is_last_awake(self) && !LOAD(&set_of(self->node)->sleeper, relaxed);
}

/* As with a rest, the time away does not age the mark of cputime.h. */
static void offer_cpu(void)
{
	uint64_t began = clock_ticks();

	sys(SYS_sched_yield);
	kthread_self()->cpu_mark.ticks += clock_ticks() - began;
}

/* Its timers still fire, and their threads then set them on other carriers. */
void idle_sit_out(struct carrier *self)
{
	struct kthread *k = kthread_self();
	struct node *node = self->node;
	uint64_t began = clock_ticks();
	uint8_t duty;

	if (LOAD(&self->batch, relaxed))
		sched_hooks.flush(self);
	for (struct thread *t; (t = pick_local(self));)
		shared_queue_push(&node->ready, t);
	stop_searching(self);
	FETCH(sub, &node->idle.awake_count, 1, seq_cst);
	k->carrier = NULL;
	if (node->siblings)
		note_full(node, clock_now(), false);
	/* Others may have left the queue, or the poller, to this one. */
	idle_notify(node);
	idle_notify(nodes[node->poll_set]);
	while ((duty = LOAD(&self->duty, seq_cst)) == CARRIER_BENCHED) {
		wheel_advance(&self->timers, clock_now(), timer_wake_thread);
		for (struct thread *t; (t = shared_queue_take(&self->inbox, 1));)
			thread_make_runnable(t, false);
		kthread_sleep(k, wheel_due(&self->timers));
	}
	if (duty == CARRIER_DISMISSED) {
		STORE(&self->holder, NULL, relaxed);
		STORE(&self->owner, 0, release);
		sched_hooks.await_own_thread(k);
	}
	k->carrier = self;
	k->cpu_mark.ticks += clock_ticks() - began;
	FETCH(add, &node->idle.awake_count, 1, seq_cst);
	monitor_notify();
}

struct thread *idle_find_work(struct carrier *self)
{
	int64_t began = clock_now(), now = began;

	for (bool rested = false;; now = clock_now()) {
		struct thread *t = search(self, now, !rested);

		if (t) {
			self->idle.lull_was_brief = now - began < SPIN;
			if (rested && now - began >= LONG_LULL && !t->place.hint &&
			    is_last_awake(self))
				t->place.hint = HINT_FIRST_RUN;
			if (rested)
				get_up(self, now);
			return t;
		}
		if (unlikely(LOAD(&self->duty, seq_cst) != CARRIER_ON_DUTY)) {
			idle_sit_out(self);
			continue;
		}
		if (!rested && may_spin(self, now - began)) {
			offer_cpu();
			continue;
		}
		rest(self, now);
		self->idle.has_robbed = false;
		rested = true;
	}
}
