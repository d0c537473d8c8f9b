/* hooks.h - the scheduler's calls upward, set before any kernel thread starts. */
#pragma once

#include "base/base.h"

struct carrier;
struct kthread;
struct node;
struct thread;

extern struct sched_hooks {
	/* Wakes the threads whose I/O in this set is ready, waiting until `deadline` (0: not at
	 * all) or a ring of the doorbell. Returns true if more may be ready. */
	bool (*poll)(unsigned set, int64_t deadline);
	/* On a carrier's first holder, before the program goes on. */
	void (*prepare_holder)(struct kthread *self);
	/* Sends the caller's own batch of replies, or hands another carrier's back to its threads.
	 * No thread's vectors are live. */
	void (*flush)(struct carrier *c);
	/* A kernel thread without a carrier has no thread to run: returns its promoted or leased
	 * thread once that can go on, and otherwise never. */
	struct thread *(*await_own_thread)(struct kthread *self);
	/* See kernel/policy.h. `step` is an enum step. */
	void (*place)(struct kthread *self, struct thread *t, long step, uint64_t ran,
		      uint64_t used);
	/* A holder gives its carrier to the successor, if that is still waiting. */
	void (*pass_back)(struct kthread *self);
	/* The node of a class has lost its last resident. */
	void (*end_class)(struct node *node);
	/* The calling kernel thread no longer stands for a thread with its rights. */
	void (*release_rights)(void);
	/* For a thread that only its present kernel thread can resume. See kernel/supply.h. */
	bool (*tie)(struct thread *self);
	void (*await_tied)(struct kthread *self);
	void (*untie)(struct thread *t);
	/* After ATTENTION_MOVE. See syscall/thread/libc_rseq.h. */
	void (*settle_rseq)(struct thread *self);

	/* Claims a signal for the calling thread. True if one will run a handler or end the
	 * process. */
	bool (*interrupted)(struct thread *self);
	/* On the way back to the program. */
	void (*deliver_signals)(struct thread *self);
	/* On a promoted thread's kernel thread, if its `relay_wanted` is set. */
	void (*collect_signals)(struct kthread *self);
	/* On the keeper, when the process may have new signals. True if it has any. */
	bool (*route_signals)(void);
	void (*nudge_keeper)(void);
} sched_hooks;
