#include "sched/idle.h"

#include "sched/pick.h"
#include "sched/poll_set.h"
#include "sched/steal.h"
#include "sched/wait.h"

#define SHORTEST_NAP (100 * MICROSECOND)
#define LONGEST_NAP MILLISECOND
/* Waking a balancer costs more than keeping one over a short lull. */
#define BALANCER_LINGERS (2 * MILLISECOND)
/* A node that gets up no more often than this is quiet: to wake a second kernel thread each time
 * would double its cost. */
#define QUIET_GAP (100 * MICROSECOND)
/* A node counts as full for this long afterwards, so that the bits seldom change. */
#define FULLNESS_LINGERS (50 * MILLISECOND)
/* About what it costs to sleep and be woken, twice over. */
#ifndef SPIN
#define SPIN (60 * MICROSECOND)
#endif

/* To ring a carrier that sleeps in the set takes a signal. So a second does not sleep there while
 * the node has much debt, which rings add to and each getting up reduces by one. Threads that hand
 * off would need a ring each time. */
enum { RING_DEBT = 8, BEARABLE_DEBT = 16, HAND_OFF_DEBT = 64, MOST_DEBT = 80 };

PER_ACTIVATION_BUSY struct kthread *_Atomic sleeping_monitor;
PER_ACTIVATION_BUSY _Atomic bool monitor_dozes;

static bool is_quiet(struct node *node)
{
	return LOAD(&node->idle.usual_gap, relaxed) >= QUIET_GAP;
}

static bool has_room_for_second(struct node *node)
{
	return is_quiet(node) && LOAD(&node->idle.debt, relaxed) <= BEARABLE_DEBT;
}

/* Not while a second sleeper in the set does it for less, or a sibling could use one. */
static bool is_thrifty(struct node *node)
{
	if (!LOAD(&node->idle.thrifty_backlog, relaxed) || has_room_for_second(node))
		return false;
	FOR_EACH_SIBLING(sibling, node, LOAD(&full_nodes, relaxed))
		if (!LOAD(&sibling->idle.sleeper_count, relaxed))
			return false;
	return true;
}

/* A race may lose a change, which does no harm. */
static void add_debt(struct node *node, int change)
{
	int debt = LOAD(&node->idle.debt, relaxed) + change;

	STORE(&node->idle.debt, MIN(MAX(debt, 0), MOST_DEBT), relaxed);
}

bool idle_any_awake(void)
{
	FOR_EACH_NODE(node)
		if (node_is_awake(node))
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

static void urge_monitor(struct carrier *c, int64_t now)
{
	STORE(&c->idle.urged_at, now, seq_cst);
	monitor_notify();
}

/* A carrier that is up looks at every queue again before it rests, and the monitor sees to it that
 * this is soon. */
static bool leaves_to_one_carrier(struct node *node)
{
	if (!is_thrifty(node) || !node_is_awake(node))
		return false;
	unsigned backlog = shared_queue_length(&node->ready);

	FOR_EACH_CARRIER(c, node)
		backlog += carrier_backlog(c);
	if (backlog >= LOAD(&node->idle.thrifty_backlog, relaxed))
		return false;
	if (backlog)
		add_debt(node, RING_DEBT);
	urge_monitor(LOAD(&node->first_carrier, relaxed), clock_now());
	return true;
}

void idle_wake_despite_thrift(struct node *node)
{
	struct kthread *sleeper = NULL;

	lock(&node->idle.lock);
	struct link *first = node->idle.sleepers.first;

	if (first && !LOAD(&node->idle.searcher_count, relaxed)) {
		/* The last to fall asleep has the warmest cache; the poller is best left to it. */
		struct carrier *c = LIST_ENTRY(first->previous, struct carrier, idle.link);

		for (int passed = 0; passed < 2 && poll_set_holds(c); passed++)
			c = LIST_ENTRY(c->idle.link.previous, struct carrier, idle.link);
		if (poll_set_holds(c))
			add_debt(node, RING_DEBT);
		sleeper = LOAD(&c->holder, relaxed);
		rouse_locked(c);
	}
	unlock(&node->idle.lock);
	if (sleeper && sleeper != kthread_self())
		kthread_ring(sleeper);
}

OUT_OF_LINE void idle_wake_one(struct node *node)
{
	if (leaves_to_one_carrier(node))
		count(COUNT_SPARED_WAKES);
	else
		idle_wake_despite_thrift(node);
}

void idle_set_thrift(struct node *node, unsigned backlog)
{
	if (LOAD(&node->idle.thrifty_backlog, relaxed) == backlog)
		return;
	STORE(&node->idle.thrifty_backlog, backlog, seq_cst);
	if (!backlog && node_is_awake(node)) /* it may have no balancer */
		idle_notify(node);
}

static void stop_searching(struct carrier *self)
{
	if (self->idle.searching) {
		self->idle.searching = false;
		FETCH(sub, &self->node->idle.searcher_count, 1, seq_cst);
	}
}

/* In a thrifty node the work gathers on the first carrier: another that its own timers have woken
 * looks for no more. */
static bool is_second_in_thrift(struct carrier *self)
{
	return is_thrifty(self->node) && self != LOAD(&self->node->first_carrier, relaxed);
}

static struct thread *search(struct carrier *self, int64_t now, bool may_poll)
{
	bool holds_back = is_second_in_thrift(self) && !self->idle.was_called;
	bool has_company = holds_back && LOAD(&self->node->idle.awake_count, relaxed) > 1;

	may_poll = may_poll && !has_company && !(holds_back && poll_set_has_sleeper(self->node));
	wheel_advance(&self->timers, now, timer_wake_thread);
	pick_from_node(self);
	if (may_poll && !carrier_has_work(self)) {
		poll_set_note_poll(self, now);
		poll_set_poll(self->node, 0);
		pick_from_node(self);
	}
	struct thread *t = pick_local(self);

	if (!t)
		t = shared_queue_take(&self->node->hogs, 1);
	return t || (has_company && leaves_to_one_carrier(self->node)) ? t : steal(self, now);
}

/* Returns its place among the set's sleepers, or NULL if it is to sleep elsewhere. The kernel wakes
 * one for each event, so the second stands in for the first without a call. */
static struct carrier *_Atomic *take_poller_role(struct carrier *self, int64_t now)
{
	if (self->node->is_guest || poll_set_is_served(self->node, now))
		return NULL;
	if ((poll_set_has_sleeper(self->node) ||
	     (is_second_in_thrift(self) && node_is_awake(self->node))) &&
	    !has_room_for_second(self->node))
		return NULL;
	return poll_set_take_place(self);
}

/* Joins the sleepers, and may bring the deadline forward. Returns as take_poller_role() does. */
static struct carrier *_Atomic *lie_down(struct carrier *self, int64_t now, int64_t *deadline)
{
	struct node *node = self->node;

	lock(&node->idle.lock);
	list_append(&node->idle.sleepers, &self->idle.link);
	FETCH(add, &node->idle.sleeper_count, 1, seq_cst);
	if (now - LOAD(&node->idle.full_at, relaxed) > FULLNESS_LINGERS)
		node_mark(&full_nodes, node, false);
	FETCH(sub, &node->idle.awake_count, 1, seq_cst);
	stop_searching(self);

	struct carrier *_Atomic *place = take_poller_role(self, now);
	bool lull = !place && LOAD(&node->idle.usual_gap, relaxed) < LONGEST_NAP &&
		    now - LOAD(&node->idle.worked_at, relaxed) < BALANCER_LINGERS;

	self->idle.asleep = true;
	if (!LOAD(&node->idle.balancer, relaxed) &&
	    ((!is_thrifty(node) && (lull || node_is_awake(node))) ||
	     has_sibling_to_watch(node, now))) {
		STORE(&node->idle.balancer, self, relaxed);
		self->idle.nap_span = MIN(MAX(2 * self->idle.nap_span, SHORTEST_NAP), LONGEST_NAP);
		*deadline = MIN(*deadline, now + self->idle.nap_span);
	}
	unlock(&node->idle.lock);
	return place;
}

static void rest(struct carrier *self, int64_t now)
{
	int64_t deadline = wheel_due(&self->timers);
	uint64_t began = clock_ticks();
	struct carrier *_Atomic *place = lie_down(self, now, &deadline);

	if (!place && is_thrifty(self->node) && node_is_awake(self->node))
		urge_monitor(self, now);
	/* Work that came before the count of sleepers went up has woken nobody. */
	if (!steal_could_find_in(self->node) || leaves_to_one_carrier(self->node)) {
		if (place)
			poll_set_poll(self->node, deadline);
		else
			kthread_sleep(kthread_self(), deadline);
	}
	if (place) {
		poll_set_note_poll(self, clock_now());
		STORE(place, NULL, seq_cst);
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
	node_mark(&full_nodes, node, true);
	if (has_more || !is_watched(node))
		idle_notify(node);
}

static bool has_more_to_steal(struct carrier *self)
{
	return self->idle.has_robbed ? steal_could_find(self->node) :
				       steal_could_find_in(self->node);
}

static void note_work(struct carrier *self, int64_t now)
{
	enum { WEIGHT = 8 };
	struct node *node = self->node;
	int64_t gap = MIN(now - LOAD(&node->idle.worked_at, relaxed), BALANCER_LINGERS);
	int64_t usual = LOAD(&node->idle.usual_gap, relaxed);

	STORE(&node->idle.usual_gap, usual + (gap - usual) / WEIGHT, relaxed);
	STORE(&node->idle.worked_at, now, relaxed);
	STORE(&self->idle.got_up_at, now, relaxed);
	add_debt(node, -1);
}

/* The monitor must tick if anybody would wait for it, should this carrier run one thread from now
 * on. While it is the only one up, a sleeper sees to its queue and its set, but not to its timers.
 */
static void call_monitor(struct carrier *self, int64_t now)
{
	struct node *node = self->node;
	bool is_urgent = !is_quiet(node) || node->is_guest ||
			 (is_thrifty(node) && !poll_set_has_sleeper(node)) ||
			 !LOAD(&node->idle.sleeper_count, seq_cst) ||
			 LOAD(&node->idle.awake_count, seq_cst) > 1 ||
			 wheel_due(&self->timers) < now + MONITOR_DOZE + MONITOR_TICK;

	if (is_urgent)
		urge_monitor(self, now);
	else if (!LOAD(&monitor_dozes, seq_cst))
		monitor_notify();
}

static void get_up(struct carrier *self, int64_t now)
{
	struct node *node = self->node;

	stop_searching(self);
	self->idle.nap_span = 0;
	note_work(self, now);
	call_monitor(self, now);
	if (!LOAD(&node->idle.sleeper_count, seq_cst)) {
		if (node->siblings)
			note_full(node, now, has_more_to_steal(self));
		return;
	}
	/* A carrier woken for nothing becomes the balancer. None is needed yet if a sleeper hears
	 * of I/O, and this one has no other thread to run soon. */
	bool has_balancer = LOAD(&node->idle.balancer, relaxed);
	bool needs_one = !poll_set_has_sleeper(node) || carrier_has_work(self) ||
			 wheel_due(&self->timers) < now + BALANCER_LINGERS ||
			 (!has_balancer && has_sibling_to_watch(node, now));

	self->idle.lacks_balancer = !has_balancer && (!needs_one || is_thrifty(node));
	if ((!has_balancer && needs_one) || has_more_to_steal(self))
		idle_notify(node);
}

OUT_OF_LINE void idle_call_balancer(struct carrier *self)
{
	self->idle.lacks_balancer = false;
	add_debt(self->node, HAND_OFF_DEBT);
	if (!LOAD(&self->node->idle.balancer, relaxed))
		idle_notify(self->node);
}

/* The last carrier awake polls a little longer if its last lull was brief. It does so only where
 * other CPUs are idle, and gives way to whoever wants this one. */
static bool may_spin(struct carrier *self, int64_t lull)
{
	return self->idle.lull_was_brief && lull < SPIN && !is_thrifty(self->node) &&
	       LOAD(&self->node->idle.sleeper_count, relaxed) + self->node->peer_count > 1 &&
	       is_last_awake(self) && !poll_set_has_sleeper(self->node);
}

/* As with a rest, the time away does not age the mark of cputime.h. */
static void offer_cpu(void)
{
	uint64_t began = clock_ticks();

	sys(SYS_sched_yield);
	kthread_self()->cpu_mark.ticks += clock_ticks() - began;
}

static void begin_lull(struct carrier *self, int64_t now)
{
	int64_t since = LOAD(&self->idle.busy_since, relaxed);

	STORE(&self->idle.busy_since, 0, relaxed);
	if (since)
		STORE(&self->idle.busy_before, LOAD(&self->idle.busy_before, relaxed) + now - since,
		      relaxed);
}

static void end_lull(struct carrier *self, const struct thread *t, int64_t now)
{
	enum { WEIGHT = 16 };
	int64_t wait = clock_ticks_to_ns(
		MIN(clock_ticks() - t->trace.left_at, clock_ticks_in(10 * LONG_WAIT)));
	int64_t usual = LOAD(&self->node->idle.usual_wait, relaxed);

	STORE(&self->node->idle.usual_wait, usual + (wait - usual) / WEIGHT, relaxed);
	STORE(&self->idle.busy_since, now, relaxed);
}

/* Its timers still fire, and their threads then set them on other carriers. */
void idle_sit_out(struct carrier *self)
{
	struct kthread *k = kthread_self();
	struct node *node = self->node;
	uint64_t began = clock_ticks();
	uint8_t duty;

	begin_lull(self, clock_now());
	if (carrier_has_batch(self))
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

/* Or two kernel threads would sleep for one carrier. The successor goes on as one that is up. */
static void give_way_to_successor(struct carrier *self, int64_t now)
{
	stop_searching(self);
	urge_monitor(self, now);
	sched_hooks.pass_back(kthread_self());
}

struct thread *idle_find_work(struct carrier *self)
{
	int64_t began = clock_now(), now = began;

	for (bool rested = false;; now = clock_now()) {
		struct thread *t = search(self, now, !rested);

		if (t) {
			if (!LOAD(&self->idle.busy_since, relaxed))
				end_lull(self, t, now);
			self->idle.lull_was_brief = now - began < SPIN;
			if (rested && now - began >= LONG_LULL && !t->place.hint &&
			    is_last_awake(self))
				t->place.hint = HINT_FIRST_RUN;
			if (rested)
				get_up(self, now);
			else if (self->idle.lacks_balancer) /* a timer may have been set since */
				call_monitor(self, now);
			return t;
		}
		begin_lull(self, now);
		if (unlikely(LOAD(&self->successor, relaxed)))
			give_way_to_successor(self, now);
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
