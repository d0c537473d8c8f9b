#include "sched/pick.h"

#include "sched/home.h"
#include "sched/idle.h"
#include "sched/steal.h"
#include "sched/wait.h"

enum { MOST_FROM_NODE = 64, SHORT_QUEUE = 16, THREADS_PER_ROUND = 256 };
/* What a thread touches as it resumes. glibc has that word of its thread block in every wait. */
enum { CACHE_LINE = 64, STACK_LINES = 2, FIBER_LINES = 8, CANCELLATION_WORD = 0x308 };

/* How long a busy carrier leaves I/O events with the kernel, which keeps them in order. Behind a
 * long queue they would wait anyway, and make every thread's next turn later and colder. */
#define POLL_SPAN_SHORT_QUEUE (200 * MICROSECOND)
#define POLL_SPAN (10 * MILLISECOND)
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

static OUT_OF_LINE void call_balancer(struct carrier *self)
{
	self->idle.lacks_balancer = false;
	if (!LOAD(&self->node->idle.balancer, relaxed))
		idle_notify(self->node);
}

void pick_enqueue(struct carrier *self, struct thread *t, bool next)
{
	struct thread *waker = thread_self();

	if (unlikely(t->place.home != self->node) && home_send(self, t, next && waker))
		return;
	if (unlikely(options.chaos || (waker && waker->run.keeps_running))) {
		self->woke_others_at = clock_ticks();
		next = false;
	}
	if (next && !LOAD(&self->run_next, relaxed)) {
		STORE(&self->run_next, t, release); /* only the owner fills the slot */
		if (unlikely(self->idle.lacks_balancer))
			call_balancer(self);
		return;
	}
	push(self, t);
	if (waker || runq_length(&self->queue) > 1)
		idle_notify(self->node);
}

void pick_requeue(struct carrier *self, struct thread *t, bool preempted)
{
	struct node *node = self->node;

	if (unlikely(t->place.home != node))
		home_note_away(self, t, preempted);
	if (unlikely(preempted)) {
		self->hog_turn_at = clock_now() + HOG_PAUSE;
		self->housekeeping_at = 0;
		shared_queue_push(options.chaos ? &node->ready : &node->hogs, t);
	} else {
		/* A thread that yields is often waiting for one that was preempted. */
		struct thread *hog = shared_queue_take(&node->hogs, 1);

		if (unlikely(hog))
			push(self, hog);
		push(self, t);
	}
	if (runq_length(&self->queue) + LOAD(&node->hogs.length, relaxed) > 1)
		idle_notify(node);
}

void pick_from_node(struct carrier *self, struct node *node)
{
	uint32_t share =
		shared_queue_length(&node->ready) / LOAD(&node->carrier_count, relaxed) + 1;
	uint32_t room = RUNQ_CAPACITY - runq_length(&self->queue);
	struct thread *t = shared_queue_take(&node->ready, MIN(MIN(share, room), MOST_FROM_NODE));

	for (struct thread *next; t; t = next) {
		next = t->run.next;
		runq_push(&self->queue, t);
	}
}

static inline void prefetch_lines(uintptr_t start, unsigned lines)
{
	for (unsigned i = 0; i < lines; i++)
		__builtin_prefetch((const char *)start + (size_t)i * CACHE_LINE, 1);
}

void pick_prefetch(struct carrier *self)
{
	struct thread *soon = runq_peek(&self->queue, 1), *later = runq_peek(&self->queue, 2);

	prefetch_lines((uintptr_t)later, sizeof(*later) / CACHE_LINE);
	if (!soon)
		return;
	prefetch_lines(soon->context.sp, STACK_LINES);
	prefetch_lines(soon->context.tls, 1);
	prefetch_lines(soon->context.tls + CANCELLATION_WORD, 1);
	if (soon->run.in_fiber)
		prefetch_lines((uintptr_t)soon->run.fiber_sp, FIBER_LINES);
}

bool pick_others_wait(struct carrier *c)
{
	return carrier_has_work(c) || LOAD(&c->batch, relaxed) ||
	       LOAD(&c->node->ready.length, relaxed) || LOAD(&c->node->hogs.length, relaxed);
}

/* Threads with I/O ready get a share of a carrier that never runs dry. */
static void poll_in_passing(struct carrier *self, int64_t now)
{
	uint32_t waiting = runq_length(&self->queue) + LOAD(&self->node->ready.length, relaxed);

	if (waiting < SHORT_QUEUE)
		idle_poll_if_older(self->node, now, POLL_SPAN_SHORT_QUEUE, 1);
	else
		idle_poll_if_older(self->node, now, POLL_SPAN, 1 + waiting / THREADS_PER_ROUND);
}

static void do_housekeeping(struct carrier *self)
{
	int64_t now = clock_now();

	self->housekeeping_at = clock_ticks();
	if (self->idle.lacks_balancer && carrier_has_work(self))
		call_balancer(self);
	if (LOAD(&self->batch, relaxed))
		sched_hooks.flush(self);
	wheel_advance(&self->timers, now, timer_wake_thread);
	pick_from_node(self, self->node);
	if (carrier_has_work(self) || LOAD(&self->node->hogs.length, relaxed))
		poll_in_passing(self, now);
	steal_note_backlog(self, now);
	if (runq_length(&self->queue) && LOAD(&self->run_next, relaxed)) {
		struct thread *t = EXCHANGE(&self->run_next, NULL, acquire);

		if (t)
			push(self, t);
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
	if (!t && LOAD(&self->batch, relaxed)) {
		sched_hooks.flush(self);
		t = pick_local(self);
	}
	return t ? t : idle_find_work(self);
}
