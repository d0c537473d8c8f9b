/* target.h - reads a process under weft from outside, without stopping it.
 * Nothing read is trusted: lists are bounded, and a record may change while it is being copied. */
#pragma once

#include "common/distribution.h"
#include "process/holders.h"
#include "process/proc.h"
#include "process/stack.h"

struct target {
	pid_t pid;
	int handle;
	uint64_t runtime_start, runtime_end, description_at;
	struct layout layout;
	int64_t opened_at;
	uint64_t opened_at_ticks;
};

/* A kernel thread that runs threads. One that is promoted, leased or stuck holds no carrier. */
struct carrier_view {
	uint64_t address, current, switched_at;
	uint64_t waits_since; /* in a call that its thread makes itself, or 0 */
	uint64_t run_cpu_ns;  /* since `switched_at`, if it has a tenant */
	pid_t tid;	      /* as this program sees it; 0 if it has just ended */
	pid_t inner_tid;      /* as the process does, from its pid namespace */
	pid_t first_tid;      /* of its carrier's first holder, which never ends */
	uint64_t cpu_ns;      /* of its carrier, under all holders */
	bool holds_carrier, runs_program, leased;
	uint32_t index, queued;
	struct cause cause; /* if a thread holds it */
};

/* Everything but the threads. */
struct snapshot {
	int64_t time;
	uint64_t ticks;
	double ns_per_tick;
	bool active;	    /* false until the process starts a thread */
	const char *policy; /* NULL if it holds nonsense */
	char *fallback;	    /* why it stays on kernel threads, safe to print; or NULL */
	uint64_t counters[MAX_COUNTERS], switches[MAX_REASONS];
	struct distribution latency;
	uint64_t threads, shared_carriers, promoted, leased, pool_threads;
	uint64_t kernel_threads, traps;
	GArray *holders;       /* of struct holders */
	GHashTable *outer_ids; /* see process_outer_ids() */
	uint64_t queued;       /* in the queues of carriers and nodes */
	GArray *carriers;      /* of struct carrier_view: the holders first, by index */
	GHashTable *running;   /* from a thread's address to its carrier_view */
};

enum thread_activity { RUNNING, IN_SYSCALL, READY, PARKED };

struct thread_view {
	uint64_t address;
	pid_t id;
	uint32_t place; /* of its record; threads are visited in this order */
	char name[NAME_BYTES];
	enum thread_activity activity;
	unsigned reason, call;
	bool promoted, leased;
	uint64_t sleeps_since; /* if it is parked in a call of its own, or 0 */
	uint64_t own_kthread;  /* the address of its record, in either case */
	uint64_t left_at, clear_id_at;
	uint64_t cpu_ns, for_ns;	    /* how long it has been running, or waiting */
	const struct carrier_view *carrier; /* NULL unless it is on one */
	uint64_t registers[REGISTER_COUNT]; /* out of date while it is RUNNING */
};

/* Dies unless the process may be read and has the runtime loaded. */
struct target *target_open(pid_t pid);
enum target_error { TARGET_GONE, TARGET_WITHOUT_WEFT, TARGET_UNREADABLE };
struct target *target_try_open(pid_t pid, GError **failure);
void target_close(struct target *target);
/* False if the process has exited or has run another program. */
bool target_is_there(const struct target *target);
bool process_has_runtime(pid_t pid);
/* Has it also started a thread under it? */
bool process_is_multiplexed(pid_t pid);
/* False until the process starts a thread under weft. */
bool target_is_active(const struct target *target);
/* NULL if it cannot be read, or holds nonsense. */
const char *target_try_policy(const struct target *target);
/* Likewise, but it dies then. */
const char *target_policy(const struct target *target);
/* `policy` is an index in policy_words. Dies if it cannot be set. */
void target_set_policy(const struct target *target, unsigned policy);
/* NULL if the process has exited or has run another program. */
struct snapshot *snapshot_take(struct target *target);
void snapshot_free(struct snapshot *snapshot);
/* "active", "dormant" or "fallback". */
const char *snapshot_state(const struct snapshot *snapshot);
/* It is active, and most threads share the carriers. */
bool snapshot_multiplexes(const struct snapshot *snapshot);
/* False if the counters have started again in between. */
bool snapshot_follows(const struct snapshot *now, const struct snapshot *before);
__attribute__((noreturn)) void target_lost(const struct target *target);

typedef void thread_visitor(const struct thread_view *thread, void *data);
/* False if the process has gone. */
bool target_visit_threads(struct target *target, const struct snapshot *snapshot,
			  thread_visitor *visit, void *data);
/* Reads a thread again, and its carrier. False if it has exited. */
bool thread_refresh(const struct target *target, struct snapshot *snapshot,
		    struct thread_view *thread);
bool thread_has_same_registers(const struct target *target, const struct thread_view *thread);
/* Has the thread stayed off every carrier since it was read? */
bool thread_is_unchanged(const struct target *target, const struct thread_view *thread);
/* The sum of its counters, which every call raises. */
uint64_t carrier_events(const struct target *target, const struct carrier_view *carrier);

const char *activity_name(enum thread_activity activity);
/* As in "futex 0x7f3a10" or "read fd 7"; empty if it waits for nothing. */
struct label wait_text(const struct layout *layout, enum thread_activity activity, unsigned reason,
		       unsigned call, uint64_t first_argument);
