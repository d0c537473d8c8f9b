/* carrier.h - the right to run virtual threads on one CPU, with their queue and timers: Go's P.
 *
 * A kernel thread holds a carrier, and only the holder adds to its queue. While the holder runs a
 * thread, which may get stuck anywhere, the carrier is released, and the monitor may seize it:
 *
 *   holder, to wake or switch          monitor
 *   clears `released`                  marks `owner` as contested
 *   fence_light()                      fence_heavy()
 *   reads `owner`                      reads `released`
 *
 * So at least one sees the other. If both do, whoever takes the mark off has the carrier. */
#pragma once

#include "base/fence.h"
#include "base/options.h"
#include "sched/base/runq.h"
#include "sched/node.h"

#define BRIEF_TICKS clock_ticks_in(12 * MICROSECOND)
#define HOUSEKEEPING_TICKS clock_ticks_in(50 * MICROSECOND)

enum { CARRIER_CONTESTED = 1 };

/* A benched carrier runs nothing: the process has fewer CPUs than it had. */
enum carrier_duty { CARRIER_ON_DUTY, CARRIER_BENCHED, CARRIER_DISMISSED };

/* Counts that only grow. */
struct turnover {
	_Atomic uint32_t starts, exits;
};

struct carrier {
	struct node *node;
	struct carrier *_Atomic next; /* of its node */
	unsigned index, rank;	      /* in the process, and in its node */
	_Atomic uint8_t duty;
	_Atomic uint16_t cache; /* the last-level cache of the CPU where it was last seen */

	/* Apart from the above, which every walk over the carriers reads. */
	uint64_t housekeeping_at CACHE_ALIGNED, woke_others_at;
	int64_t hog_turn_at;
	uint64_t queued_in_run; /* the start of the last in which a thread queued another */
	_Atomic int64_t polled_at;
	_Atomic uint64_t usual_run; /* see kernel/policy.c */
	bool adopts;		    /* the threads of a sibling that it is waking */
	bool has_yielders;	    /* since it last left the kernel no events */
	uint32_t head_at_poll;	    /* of its queue */
	struct turnover turnover;   /* see thread.c */
	_Atomic uint32_t vacancies;
	struct {		  /* see steal_offer() */
		uint64_t unasked; /* siblings */
		int64_t due_at;
		bool is_due;
	} offers;
	struct { /* see io/batch.h; times are in CPU ticks */
		struct reply *_Atomic newest;
		uint64_t began_at, joined_at, due_at, usual_gap;
		_Atomic uint64_t paused_until;
		unsigned length;
		struct {
			uint64_t since;
			int batches, surplus;
		} judged;
	} batch;
	_Atomic uint32_t exposures; /* grows with each carrier_expose() */
	struct kthread *_Atomic exposed_by;
	struct kthread *first_holder; /* has its ring, which cannot change hands */
	/* That one again, while it waits to have the carrier back. */
	struct kthread *_Atomic successor;
	/* For the tools: this and its holder's CPU time add up to the carrier's. INT64_MIN while
	 * the holder changes. */
	volatile int64_t cpu_offset;

	struct thread *_Atomic run_next CACHE_ALIGNED;
	struct kthread *_Atomic holder; /* a hint, since it lags behind `owner`; or NULL */
	_Atomic uintptr_t owner;	/* the holder, perhaps with CARRIER_CONTESTED; or 0 */
	struct {
		struct link link;
		bool asleep; /* under the node's idle lock */
		bool searching, lull_was_brief;
		bool has_robbed;     /* a sibling, since it last rested */
		bool lacks_balancer; /* it has got up, and has not yet had reason to call one */
		bool was_called;     /* out of its last rest */
		uint64_t unseen;     /* siblings */
		int64_t nap_span;
		_Atomic int64_t busy_since;    /* the end of its last lull, or 0 during one */
		_Atomic int64_t busy_before;   /* all its time between lulls, up to there */
		_Atomic uint64_t squared_runs; /* in CPU ticks, of those that were not brief */
		_Atomic int64_t got_up_at;
		_Atomic int64_t urged_at; /* likewise, and it needed the monitor to tick */
	} idle;
	struct {
		uint64_t switched_at;
		struct kthread *holder, *counted;
		uint64_t switches;
		int64_t at, cpu, handed_off_at;
		unsigned stalls;
		uint32_t exposures;
	} seen; /* the monitor's own */

	struct shared_queue
		inbox; /* threads that waited for I/O here, and another carrier has woken */
	struct runq queue CACHE_ALIGNED;
	struct wheel timers CACHE_ALIGNED;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `c` is a name */
#define FOR_EACH_CARRIER(c, node)                                          \
	for (struct carrier *c = LOAD(&(node)->first_carrier, acquire); c; \
	     c = LOAD(&c->next, acquire))
/* NOLINTEND(bugprone-macro-parentheses) */

/* For anybody. The record may be a new thread's by now, which has no home yet. */
static inline unsigned thread_class(struct thread *t)
{
	const struct node *home = LOAD((struct node * _Atomic *)&t->place.home, relaxed);

	return home ? home->class : 0;
}

/* Those on duty in the first class. */
static inline unsigned carriers_on_duty(void)
{
	unsigned total = 0;

	for (unsigned i = 0; i < first_class_nodes(); i++)
		total += LOAD(&nodes[i]->carrier_count, relaxed);
	return total;
}

/* Only good for hints: the monitor may have taken it. NULL if the kernel thread has none. */
static inline struct carrier *carrier_self(void)
{
	return kthread_self()->carrier;
}

static inline void carrier_set_holder(struct carrier *c, struct kthread *k)
{
	STORE(&c->exposed_by, NULL, relaxed);
	STORE(&c->holder, k, relaxed);
	STORE(&c->owner, (uintptr_t)k, release);
}

static inline void carrier_ring(struct carrier *c)
{
	struct kthread *holder = LOAD(&c->holder, seq_cst);

	if (holder)
		kthread_ring(holder);
}

/* Takes the mark off a carrier that was contested while `holder` had it. */
static inline bool carrier_settle(struct carrier *c, struct kthread *holder, struct kthread *winner)
{
	uintptr_t owner = (uintptr_t)holder | CARRIER_CONTESTED;

	return CAS(&c->owner, &owner, (uintptr_t)winner) || owner == (uintptr_t)winner;
}

/* For a kernel thread that runs a thread. NULL if it has no carrier, or no longer has one. */
static inline struct carrier *carrier_acquire(struct kthread *self)
{
	struct carrier *c = self->carrier;

	if (unlikely(!c))
		return NULL;
	STORE(&self->released, false, relaxed);
	fence_light();
	if (unlikely(LOAD(&c->owner, relaxed) != (uintptr_t)self) && !carrier_settle(c, self, self))
		self->carrier = NULL;
	return self->carrier;
}

static inline void carrier_release(struct kthread *self)
{
	/* Hands the carrier's state to carrier_seize(), and so to the next holder. */
	STORE(&self->released, true, release);
}

/* Between threads, around an access to the program's memory, which may wait for a page. */
static inline void carrier_expose(struct kthread *self)
{
	struct carrier *c = self->carrier;

	if (!c)
		return;
	STORE(&c->exposures, LOAD(&c->exposures, relaxed) + 1, relaxed);
	STORE(&c->exposed_by, self, relaxed);
	carrier_release(self);
}

/* NULL if the kernel thread has no carrier, or no longer has one. */
static inline struct carrier *carrier_cover(struct kthread *self)
{
	struct carrier *c = carrier_acquire(self);

	if (c)
		STORE(&c->exposed_by, NULL, relaxed);
	return c;
}

/* For the monitor. If true, the carrier has no holder, and the caller must give it one. */
static inline bool carrier_seize(struct carrier *c, struct kthread *holder)
{
	uintptr_t owner = (uintptr_t)holder;

	if (!CAS(&c->owner, &owner, owner | CARRIER_CONTESTED))
		return false;
	if (fence_heavy() && LOAD(&holder->released, acquire))
		return carrier_settle(c, holder, NULL);
	carrier_settle(c, holder, holder);
	return false;
}

/* A hint, for the monitor. */
static inline bool kthread_holds_carrier(struct kthread *k)
{
	struct carrier *c = LOAD((struct carrier * _Atomic *)&k->carrier, relaxed);

	return c && LOAD(&c->holder, relaxed) == k;
}

/* A kernel thread that never exits, and has the state of the first class. */
static inline struct kthread *first_holder(void)
{
	return LOAD(&nodes[0]->first_carrier, relaxed)->first_holder;
}

static inline bool carrier_has_work(struct carrier *c)
{
	return LOAD(&c->run_next, relaxed) || runq_length(&c->queue);
}

static inline bool carrier_has_batch(struct carrier *c)
{
	return LOAD(&c->batch.newest, relaxed);
}

static inline uint32_t carrier_backlog(struct carrier *c)
{
	return runq_length(&c->queue) + shared_queue_length(&c->inbox);
}

/* Threads that run or wait for a carrier there. A hint. */
static inline unsigned node_runnable_count(struct node *node)
{
	unsigned threads = LOAD(&node->ready.length, relaxed) + LOAD(&node->hogs.length, relaxed) +
			   LOAD(&node->idle.awake_count, relaxed);

	FOR_EACH_CARRIER(c, node)
		threads += carrier_backlog(c);
	return threads;
}
