#include "sched/pick.h"

#include "sched/home.h"
#include "sched/idle.h"
#include "sched/poll_set.h"
#include "sched/steal.h"
#include "sched/wait.h"

enum { MOST_FROM_NODE = 64, THREADS_PER_ROUND = 256 };
/* More runs than the threads of one poll need for their requests, and the polls that fill a queue.
 */
enum { RUNS_BETWEEN_POLLS = 384, MORE_POLLS = 15 };
enum { STACK_LINES = 2, FIBER_LINES = 8 };

/* How long a busy carrier leaves I/O events with the kernel, which keeps them in order. Behind a
 * long queue they would wait anyway, and make every thread's next turn later and colder. */
#define POLL_SPAN_SHORT_QUEUE (200 * MICROSECOND)
#define POLL_SPAN (10 * MILLISECOND)
#define POLL_SPAN_OVERTAKEN MILLISECOND
#define OFFER_SPAN (500 * MICROSECOND)
#define HOG_PAUSE (3 * MILLISECOND)

static OUT_OF_LINE void spill(struct node *node, struct thread *t)
{
	shared_queue_push(&node->ready, t);
}

static void push(struct carrier *self, struct thread *t)
{
	uint32_t shared = LOAD(&self->node->ready.length, relaxed);
	/* Going past the node's queue would starve those in it if it is long, or if that left no
	 * room to take them in. */
	bool must_queue = shared > RUNQ_CAPACITY ||
			  (shared && runq_length(&self->queue) + MOST_FROM_NODE >= RUNQ_CAPACITY);

	if (unlikely(must_queue || !runq_push(&self->queue, t)))
		spill(self->node, t);
}

/* For a thread that could have gone on running. */
static void push_or_offer(struct carrier *self, struct thread *t)
{
	if (likely(!self->offers.is_due) || !steal_offer(self, t))
		push(self, t);
}

/* While all carriers are busy, a connection stays with the one that has it in its cache, unless
 * that one is far behind. False if the thread is to run here. */
static OUT_OF_LINE bool send_back(struct carrier *self, struct thread *t)
{
	struct node *node = self->node;
	struct carrier *c = LOAD(&node->first_carrier, relaxed);

	while (c && c->rank + 1 != t->place.waited_at)
		c = LOAD(&c->next, acquire);
	t->place.waited_at = 0;
	if (!c || c == self || LOAD(&node->idle.sleeper_count, relaxed) ||
	    LOAD(&c->duty, relaxed) != CARRIER_ON_DUTY ||
	    LOAD(&node->ready.length, relaxed) > RUNQ_CAPACITY ||
	    carrier_backlog(c) > MOST_FROM_NODE + 2 * runq_length(&self->queue))
		return false;
	shared_queue_push(&c->inbox, t);
	if (LOAD(&node->idle.sleeper_count, seq_cst)) /* any can take it from there */
		idle_notify(node);
	if (unlikely(LOAD(&c->duty, seq_cst) != CARRIER_ON_DUTY))
		carrier_ring(c);
	return true;
}

/* A thread that queues several in one run mostly means them to work side by side. */
static OUT_OF_LINE void note_fan_out(struct carrier *self)
{
	uint64_t run = LOAD(&kthread_self()->switched_at, relaxed);

	if (self->queued_in_run == run && LOAD(&self->node->idle.sleeper_count, relaxed))
		idle_wake_despite_thrift(self->node);
	self->queued_in_run = run;
}

void pick_enqueue(struct carrier *self, struct thread *t, bool next)
{
	struct thread *waker = thread_self();
	bool by_thread = next && waker;

	if (unlikely(options.chaos || (waker && waker->run.keeps_running))) {
		self->woke_others_at = clock_ticks();
		next = false;
	}
	next = next && !LOAD(&self->run_next, relaxed);
	if (unlikely(t->place.home != self->node) && home_send(self, t, by_thread, next))
		return;
	if (!waker && t->place.waited_at && send_back(self, t))
		return;
	if (next) {
		STORE(&self->run_next, t, release); /* only the owner fills the slot */
		if (unlikely(self->idle.lacks_balancer))
			idle_call_balancer(self);
		return;
	}
	push(self, t);
	if (waker && LOAD(&self->node->idle.thrifty_backlog, relaxed))
		note_fan_out(self);
	if (waker || runq_length(&self->queue) > 1)
		idle_notify_of_queue(self);
}

void pick_requeue(struct carrier *self, struct thread *t, bool preempted)
{
	struct node *node = self->node;

	if (unlikely(t->place.home != node) && home_takes_back(self, t, preempted))
		return;
	if (unlikely(preempted)) {
		self->hog_turn_at = clock_now() + HOG_PAUSE;
		self->housekeeping_at = 0;
		if (node->siblings && steal_offer(self, t))
			return;
		shared_queue_push(options.chaos ? &node->ready : &node->hogs, t);
	} else {
		/* A thread that yields is often waiting for one that was preempted. */
		struct thread *hog = shared_queue_take(&node->hogs, 1);

		if (unlikely(hog))
			push(self, hog);
		push_or_offer(self, t);
		self->has_yielders = true;
	}
	if (runq_length(&self->queue) + LOAD(&node->hogs.length, relaxed) > 1)
		idle_notify_of_queue(self);
}

static void take_in(struct carrier *self, struct shared_queue *queue, uint32_t most)
{
	uint32_t room = RUNQ_CAPACITY - runq_length(&self->queue);

	for (struct thread *t = shared_queue_take(queue, MIN(most, room)), *next; t; t = next) {
		next = t->run.next;
		runq_push(&self->queue, t);
	}
}

void pick_from_node(struct carrier *self)
{
	struct node *node = self->node;
	uint32_t share =
		shared_queue_length(&node->ready) / LOAD(&node->carrier_count, relaxed) + 1;

	/* Half the room, so that neither queue starves the other. */
	take_in(self, &self->inbox, (RUNQ_CAPACITY - runq_length(&self->queue) + 1) / 2);
	take_in(self, &node->ready, MIN(share, MOST_FROM_NODE));
}

void pick_prefetch(struct carrier *self)
{
	struct thread *soon = runq_peek(&self->queue, 1), *later = runq_peek(&self->queue, 2);

	prefetch_lines((uintptr_t)later, 0, sizeof(*later) / CACHE_LINE);
	if (!soon)
		return;
	prefetch_lines(soon->context.sp, 0, STACK_LINES);
	prefetch_lines(soon->context.tls, 0, 1);
	prefetch_lines(soon->context.tls + CANCELLATION_WORD, 0, 1);
	if (soon->run.in_fiber)
		prefetch_lines((uintptr_t)soon->run.fiber_sp, 0, FIBER_LINES);
}

bool pick_others_wait(struct carrier *c)
{
	return carrier_has_work(c) || carrier_has_batch(c) || LOAD(&c->inbox.length, relaxed) ||
	       LOAD(&c->node->ready.length, relaxed) || LOAD(&c->node->hogs.length, relaxed);
}

/* Threads with I/O ready get a share of a carrier that never runs dry. Threads that come round
 * again without a wait would overtake the kernel's backlog each time, so then all of it is queued.
 */
static void poll_in_passing(struct carrier *self, int64_t now)
{
	uint32_t waiting = runq_length(&self->queue) + LOAD(&self->node->ready.length, relaxed);
	uint32_t head = LOAD(&self->queue.head, relaxed);
	bool overtakes = self->has_yielders || head - self->head_at_poll > RUNS_BETWEEN_POLLS;
	int64_t span = overtakes ? POLL_SPAN_OVERTAKEN : POLL_SPAN;

	if (waiting < SHORT_QUEUE) /* a few that yield are mostly waiting for what a poll brings */
		span = self->has_yielders ? 0 : POLL_SPAN_SHORT_QUEUE;
	if (poll_set_poll_in_passing(self, now, span,
				     1 + (overtakes ? MORE_POLLS : waiting / THREADS_PER_ROUND)))
		self->has_yielders = false;
}

static void do_housekeeping(struct carrier *self)
{
	int64_t now = clock_now();

	self->housekeeping_at = clock_ticks();
	if (self->idle.lacks_balancer && carrier_has_work(self))
		idle_call_balancer(self);
	if (carrier_has_batch(self) && (self->housekeeping_at >= self->batch.due_at ||
					LOAD(&self->node->hogs.length, relaxed)))
		sched_hooks.flush(self);
	wheel_advance(&self->timers, now, timer_wake_thread);
	pick_from_node(self);
	if (carrier_has_work(self) || LOAD(&self->node->hogs.length, relaxed))
		poll_in_passing(self, now);
	steal_note_backlog(self, now);
	if (self->node->siblings && now >= self->offers.due_at) {
		self->offers.is_due = true;
		self->offers.due_at = now + OFFER_SPAN;
	}
	if (runq_length(&self->queue) && LOAD(&self->run_next, relaxed)) {
		struct thread *t = EXCHANGE(&self->run_next, NULL, acquire);

		if (t)
			push_or_offer(self, t);
	}
}

static struct thread *take_hog_in_turn(struct carrier *self)
{
	if (!LOAD(&self->node->hogs.length, relaxed) || clock_now() < self->hog_turn_at)
		return NULL;
	return shared_queue_take(&self->node->hogs, 1);
}

OUT_OF_LINE struct thread *pick_slowly(struct kthread *k)
{
	struct carrier *self = k->carrier;
	struct thread *t = NULL;

	if (!self)
		return sched_hooks.await_own_thread(k);
	if (unlikely(LOAD(&self->successor, relaxed)))
		sched_hooks.pass_back(k);
	if (unlikely(LOAD(&self->duty, relaxed) != CARRIER_ON_DUTY))
		idle_sit_out(self);
	if (clock_ticks() - self->housekeeping_at >= HOUSEKEEPING_TICKS) {
		do_housekeeping(self);
		t = take_hog_in_turn(self);
	}
	if (!t)
		t = pick_local(self);
	if (!t && carrier_has_batch(self)) {
		sched_hooks.flush(self);
		t = pick_local(self);
	}
	return t ? t : idle_find_work(self);
}
