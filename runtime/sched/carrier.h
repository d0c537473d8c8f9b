/* carrier.h - a kernel thread that runs virtual threads.
 * Shared carriers run any thread; a spare is one that stands in for a stuck one. A private carrier
 * runs one promoted thread, and has no queue. */
#pragma once

#include "base/options.h"
#include "sched/node.h"
#include "sched/runq.h"

enum { MAX_SPARES = 4096, MAX_SHARED_CARRIERS = MAX_CARRIERS + MAX_SPARES };
/* Spans in CPU ticks, which need only be about right: some 10 and 50 microseconds. */
enum { BRIEF_TICKS = 1 << 15, CHORE_TICKS = 1 << 17 };

enum carrier_rest { REST_NONE, REST_ON_DOORBELL, REST_IN_POLL };

struct carrier {
	struct kthread kthread;
	struct node *node;
	unsigned index;
	bool spare;
	_Atomic uint16_t cache; /* the last-level cache of the CPU where it was last seen */
	uint64_t chores_at, woke_others_at;
	int64_t hog_turn_at;
	struct carrier_io *io;
	struct operation *_Atomic batch;

	struct thread *_Atomic run_next CACHE_ALIGNED;
	_Atomic uint64_t switched_at;
	_Atomic bool stuck; /* the monitor has given its work to others */
	_Atomic bool retired;

	struct {
		struct link link;
		_Atomic uint8_t rest; /* changes under the node's idle lock */
		bool searching, lull_was_brief;
		int64_t watch_span;
	} idle;
	struct {
		uint64_t ticks; /* when the kernel's clock was last read, plus the sleep since */
		int64_t time;
	} cpu_mark;
	struct {
		uint64_t switched_at;
		unsigned stalls;
	} seen; /* the monitor's own */
	struct runq queue CACHE_ALIGNED;
	struct wheel timers CACHE_ALIGNED;
};

extern struct carriers {
	_Atomic unsigned count;	     /* spares that have retired keep their place */
	_Atomic unsigned in_service; /* neither stuck nor retired */
	struct carrier *all[MAX_SHARED_CARRIERS];
} carriers;

/* Starts the shared carriers, which wait at a gate. Returns once all are there. */
long carriers_start(void);
/* Lets them run threads, or makes them exit. */
void carriers_open_gate(bool run);
/* For the monitor: brings a spare into service, unless it is too soon. False if none can be had. */
bool carrier_add_spare(struct node *node);
/* A spare leaves service here, if it is no longer needed. */
void carrier_retire_if_surplus(struct carrier *self);
/* Moves the carrier's runnable threads to its node. Anybody may call it. */
void carrier_shed_work(struct carrier *c);
/* Turns on syscall dispatch, and runs threads from now on. */
__attribute__((noreturn)) void carrier_run(struct carrier *self);

/* The kernel thread must be a carrier. */
static inline struct carrier *carrier_self(void)
{
	return (struct carrier *)kthread_self();
}

static inline bool carrier_is_private(const struct carrier *c)
{
	return c->kthread.role == KTHREAD_PRIVATE;
}

static inline bool carrier_has_work(struct carrier *c)
{
	return LOAD(&c->run_next, relaxed) || runq_length(&c->queue);
}

/* The carrier comes into service, or with -1 leaves it. */
static inline void carrier_count_service(struct carrier *c, int change)
{
	FETCH(add, &c->node->in_service, change, seq_cst);
	FETCH(add, &carriers.in_service, change, seq_cst);
}

static inline unsigned carrier_count(void)
{
	return LOAD(&carriers.count, acquire);
}
