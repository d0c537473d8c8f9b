/* counters.h - the always-on counters. Each kernel thread writes only its own set. */
#pragma once

#include "base/base.h"

/* X(name, group, key): --stats prints a line for each group. */
#define COUNTERS(X)                                      \
	X(THREADS_CREATED, "threads", "created")         \
	X(THREADS_EXITED, "threads", "exited")           \
	X(SWITCHES, "scheduler", "switches")             \
	X(STEALS, "scheduler", "steals")                 \
	X(REMOTE_STEALS, "scheduler", "remote_steals")   \
	X(REHOMED, "scheduler", "rehomed")               \
	X(PREEMPTIONS, "scheduler", "preemptions")       \
	X(HANDOFFS, "scheduler", "handoffs")             \
	X(HOG_MOVES, "scheduler", "hog_moves")           \
	X(SPARED_WAKES, "scheduler", "spared_wakes")     \
	X(DEMOTIONS, "scheduler", "demotions")           \
	X(CLASSES_FOUNDED, "classes", "founded")         \
	X(CLASSES_ENDED, "classes", "ended")             \
	X(PROMOTED_PROCESS, "promotions", "process")     \
	X(PROMOTED_NAMESPACE, "promotions", "namespace") \
	X(PROMOTED_SECURITY, "promotions", "security")   \
	X(PROMOTED_PRIORITY, "promotions", "priority")   \
	X(PROMOTED_AFFINITY, "promotions", "affinity")   \
	X(PROMOTED_TRACING, "promotions", "tracing")     \
	X(PROMOTED_RING, "promotions", "io_uring")       \
	X(PROMOTED_LOCK, "promotions", "shared_lock")    \
	X(PROMOTED_INHERITED, "promotions", "inherited") \
	X(PROMOTED_BLOCKING, "promotions", "blocking")   \
	X(LEASED_COMPUTES, "leases", "computes")         \
	X(LEASED_STALLS, "leases", "stalls")             \
	X(LEASED_CALLS, "leases", "calls")               \
	X(LEASED_LOOPS, "leases", "loops")               \
	X(LEASED_ALONE, "leases", "alone")               \
	X(LEASED_LIGHT, "leases", "light")               \
	X(LEASED_MAIN, "leases", "main")                 \
	X(LEASED_POLICY, "leases", "policy")             \
	X(LEASED_CHAOS, "leases", "chaos")               \
	X(LEASES_ENDED, "leases", "ended")               \
	X(CALLS_DIRECT, "calls", "direct")               \
	X(CALLS_EMULATED, "calls", "emulated")           \
	X(CALLS_IO, "calls", "io")                       \
	X(CALLS_POOL, "calls", "pool")                   \
	X(CALLS_PROMOTE, "calls", "promote")             \
	X(IO_WAITS, "io", "waits")                       \
	X(BATCHED_REPLIES, "io", "batched_replies")      \
	X(RING_OPERATIONS, "io", "ring_operations")      \
	X(RING_BATCHES, "io", "ring_batches")            \
	X(POOL_JOBS, "io", "pool_jobs")                  \
	X(POOL_THREADS, "io", "pool_threads")

enum counter {
#define X(name, group, key) COUNT_##name,
	COUNTERS(X)
#undef X
		COUNTER_TOTAL
};

struct counters {
	_Atomic uint64_t values[COUNTER_TOTAL];
};

static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount)
{
	/* There is one writer, so this needs no locked instruction. */
	STORE(counter, LOAD(counter, relaxed) + amount, relaxed);
}

static inline void counters_add(struct counters *set, enum counter counter, uint64_t amount)
{
	counter_add(&set->values[counter], amount);
}
