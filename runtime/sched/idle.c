#include "sched/idle.h"

#include "sched/pick.h"
#include "sched/steal.h"
#include "sched/wait.h"

#define SHORTEST_NAP (100 * MICROSECOND)
#define LONGEST_NAP MILLISECOND
/* Waking a balancer costs more than keeping one over a short lull. */
#define BALANCER_LINGERS (2 * MILLISECOND)
/* A busy carrier that polls this often needs no help: a sleeper would only pull its threads away.
 */
#define RECENT_POLL (100 * MICROSECOND)
/* About what it costs to sleep and be woken, twice over. */
#ifndef SPIN
#define SPIN (60 * MICROSECOND)
#endif

struct sched_hooks sched_hooks;
PER_ACTIVATION struct kthread *_Atomic sleeping_monitor CACHE_ALIGNED;

static PER_ACTIVATION struct {
	struct carrier *_Atomic poller;
	_Atomic int64_t polled_at;
} shared CACHE_ALIGNED;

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

/* Might a carrier have work that this node's could take? */
static bool is_class_awake(struct node *node)
{
	for (unsigned i = 1; i < node->peer_count; i++)
		if (is_awake(nodes[node->by_distance[i]]))
			return true;
	return is_awake(node);
}

static bool is_last_awake(struct carrier *self)
{
	FOR_EACH_NODE(node)
		if (LOAD(&node->idle.awake_count, relaxed) != (node == self->node))
			return false;
	return true;
}

void idle_wake_poller(void)
{
	struct carrier *c = LOAD(&shared.poller, seq_cst);

	if (c)
		carrier_ring(c);
}

/* Writes a shared time only when it has aged, which keeps its cache line shared. */
static void note_time(_Atomic int64_t *time, int64_t now)
{
	if (now - LOAD(time, relaxed) > RECENT_POLL / 4)
		STORE(time, now, relaxed);
}

void idle_poll_if_older(struct node *node, int64_t now, int64_t span, unsigned rounds)
{
	if (now - LOAD(&shared.polled_at, relaxed) < span || LOAD(&shared.poller, relaxed))
		return;
	if (!node->is_guest)
		STORE(&shared.polled_at, now, relaxed);
	while (sched_hooks.poll(0) && --rounds)
		continue;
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

		if (c == LOAD(&shared.poller, relaxed))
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
	pick_from_node(self, self->node);
	if (may_poll && !carrier_has_work(self)) {
		if (!self->node->is_guest)
			note_time(&shared.polled_at, now);
		sched_hooks.poll(0);
	}
	struct thread *t = pick_local(self);

	if (!t)
		t = shared_queue_take(&self->node->hogs, 1);
	return t ? t : steal(self, now);
}

static bool take_poller_role(struct carrier *self, int64_t now)
{
	struct carrier *none = NULL;
	bool others_poll = false;

	if (self->node->is_guest)
		return false;
	FOR_EACH_NODE(node)
		others_poll = others_poll || (!node->is_guest && is_awake(node));
	return (!others_poll || now - LOAD(&shared.polled_at, relaxed) > RECENT_POLL) &&
	       CAS(&shared.poller, &none, self);
}

/* Joins the sleepers, and may bring the deadline forward. True if it is to wait in the poller. */
static bool lie_down(struct carrier *self, int64_t now, int64_t *deadline)
{
	struct node *node = self->node;

	lock(&node->idle.lock);
	list_append(&node->idle.sleepers, &self->idle.link);
	FETCH(add, &node->idle.sleeper_count, 1, seq_cst);
	FETCH(sub, &node->idle.awake_count, 1, seq_cst);
	stop_searching(self);

	bool polls = take_poller_role(self, now);
	bool lull = !polls && now - LOAD(&node->idle.worked_at, relaxed) < BALANCER_LINGERS;

	self->idle.asleep = true;
	if (!LOAD(&node->idle.balancer, relaxed) && (lull || is_class_awake(node))) {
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
	if (!steal_could_find(self->node)) {
		if (polls)
			sched_hooks.poll(deadline);
		else
			kthread_sleep(kthread_self(), deadline);
	}
	if (polls) {
		STORE(&shared.polled_at, clock_now(), relaxed);
		STORE(&shared.poller, NULL, seq_cst);
	}
	lock(&self->node->idle.lock);
	if (self->idle.asleep)
		rouse_locked(self);
	unlock(&self->node->idle.lock);
	kthread_self()->cpu_mark.ticks += clock_ticks() - began;
}

static void get_up(struct carrier *self, int64_t now)
{
	struct node *node = self->node;

	stop_searching(self);
	self->idle.nap_span = 0;
	note_time(&node->idle.worked_at, now);
	monitor_notify();
	if (!LOAD(&node->idle.sleeper_count, seq_cst))
		return;
	/* A carrier woken for nothing becomes the balancer. None is needed yet if a sleeper hears
	 * of I/O, and this one has no other thread to run soon. */
	bool has_balancer = LOAD(&node->idle.balancer, relaxed);
	bool needs_one = !LOAD(&shared.poller, seq_cst) || carrier_has_work(self) ||
			 wheel_due(&self->timers) < now + BALANCER_LINGERS;

	self->idle.lacks_balancer = !has_balancer && !needs_one;
	if ((!has_balancer && needs_one) || steal_could_find(node))
		idle_notify(node);
}

/* The last carrier awake polls a little longer if its last lull was brief. It does so only where
 * other CPUs are idle, and gives way to whoever wants this one. */
static bool may_spin(struct carrier *self, int64_t lull)
{
	return self->idle.lull_was_brief && lull < SPIN &&
	       LOAD(&self->node->idle.sleeper_count, relaxed) + self->node->peer_count > 1 &&
	       is_last_awake(self) && !LOAD(&shared.poller, relaxed);
}

/* As with a rest, the time away must not be taken off the next thread's CPU time. */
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
	/* Others may have left the queue, or the poller, to this one. */
	idle_notify(node);
	idle_notify(nodes[0]);
	while ((duty = LOAD(&self->duty, seq_cst)) == CARRIER_BENCHED) {
		wheel_advance(&self->timers, clock_now(), timer_wake_thread);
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
		rested = true;
	}
}
