/* kthread.h - the record of one of the runtime's kernel threads, and the two ways to reach it: its
 * doorbell, if it sleeps in the runtime, and a kick, which is a signal. kernel/roster.h starts
 * them. A record is reused but never unmapped, so a stale pointer may be read. */
#pragma once

#include "arch/sigframe.h"
#include "base/counters.h"
#include "base/histogram.h"
#include "base/list.h"
#include "base/slab.h"
#include "sched/base/thread_state.h"

enum kthread_role {
	KTHREAD_CARRIER,  /* holds a carrier, did until the monitor took it, or is on lease */
	KTHREAD_PROMOTED, /* runs one thread of its own */
	KTHREAD_POOL,	  /* makes a call for a parked thread, or waits in the supply */
	KTHREAD_SERVICE,  /* the monitor, the keeper, or a class's model */
};

enum { BELL_QUIET, BELL_RUNG, BELL_ASLEEP, BELL_IN_CALL = 4 };

/* A polite kick must not break into a syscall of the program's: whoever is first takes the phase.
 */
enum kthread_phase { PHASE_FREE, PHASE_IN_KERNEL, PHASE_KICKED };

/* Not SIGSYS: a pending one would swallow a dispatch trap. */
#define KICK_SIGNAL SIGURG
/* For a kernel thread to which others can send a SIGURG, which a pending kick would swallow. This
 * one queues, and libc keeps it from programs. */
#define QUEUED_KICK_SIGNAL 33
#define KICK_SIGNALS (SIGBIT(KICK_SIGNAL) | SIGBIT(QUEUED_KICK_SIGNAL))
/* A tracer may have swallowed one that is outstanding for so long. */
#define KICK_IS_LOST (15 * MILLISECOND)
#define FAULT_SIGNALS                                                                           \
	(SIGBIT(SIGSEGV) | SIGBIT(SIGBUS) | SIGBIT(SIGFPE) | SIGBIT(SIGILL) | SIGBIT(SIGTRAP) | \
	 SIGBIT(SIGSYS))
/* The signals that belong to the kernel thread on which they arise. All others stay blocked. */
#define OPEN_SIGNALS                                                                          \
	(FAULT_SIGNALS | KICK_SIGNALS | SIGBIT(SIGPIPE) | SIGBIT(SIGXFSZ) | SIGBIT(SIGPROF) | \
	 SIGBIT(SIGVTALRM))

enum { MAX_SWITCH_REASONS = 18 };

/* Not in its record, which outlasts it. The slabs' are empty when it ends. */
struct kthread_caches {
	struct slab_cache stacks, threads;
	struct { /* see syscall/futex/shared_ranges.c */
		uintptr_t start, size;
		uint64_t changes;
		bool is_shared;
	} last_range;
} CACHE_ALIGNED;

/* One mapping holds a kernel thread's signal stack, then its stack, and from `cpu.stack` on its
 * caches: every call touches that last page anyway. */
enum {
	KTHREAD_MAPPING_BYTES = 192 * KIB,
	KTHREAD_STACKS_BYTES = KTHREAD_MAPPING_BYTES - sizeof(struct kthread_caches),
};

/* Chooses the wakes to time. See trace.h. */
struct sampler {
	int32_t countdown;
	uint16_t gap;
	uint64_t sampled_at;
};

/* Estimates, from those samples, of how long all threads waited. Kernel threads share a few of
 * these, since one for each would be most of what it leaves behind. */
enum { LATENCY_RECORDS = 16 };

struct latency_record {
	_Atomic uint64_t total_ns;
	_Atomic uint64_t buckets[HISTOGRAM_BUCKETS];
};

/* What the syscall layer knows of the state that clone hands on. It never changes once shared. */
struct lineage {
	_Atomic unsigned users;
	void (*destroy)(struct lineage *self);
};

static inline struct lineage *lineage_retain(struct lineage *lineage)
{
	if (lineage)
		FETCH(add, &lineage->users, 1, relaxed);
	return lineage;
}

static inline void lineage_release(struct lineage *lineage)
{
	if (lineage && FETCH(sub, &lineage->users, 1, acq_rel) == 1)
		lineage->destroy(lineage);
}

/* Tells the runtime's kicks from the program's signal. See syscall/signal/signal_kick.c. */
struct kick_record {
	_Atomic uint32_t begun, sent;
	_Atomic bool deferring, deferred;
	_Atomic bool by_sigsys;	     /* see syscall/signal/stops.c */
	_Atomic bool queue;	     /* they come as QUEUED_KICK_SIGNAL */
	_Atomic uint32_t unanswered; /* of those, since any kick last arrived */
	_Atomic bool may_be_urgent;  /* one may yet come as KICK_SIGNAL */
	_Atomic bool is_awaited;     /* see kicks_await_checked_calls() */
	uint32_t settled;	     /* so many are known to have arrived */
};

/* A function to run in its kick handler. See kernel/roster.h. */
struct remote_call {
	long (*function)(void *data);
	void *data;
	long result;
	_Atomic uint32_t done;
};

/* A leased thread that blocks in a call which can go on elsewhere allows the monitor to cut it. The
 * monitor claims that right, and the thread leaves the call only when the kick has come. */
enum lease_cut { CUT_FORBIDDEN, CUT_ALLOWED, CUT_CLAIMED, CUT_MADE };

/* What clone hands on, as far as kernel/class.h needs to know. Zero is the first class's. */
struct kernel_state {
	uint64_t origin;	   /* unique to each change that cannot be read back and compared */
	_Atomic bool has_settings; /* one that can be may have been made */
	bool is_unfit;		   /* no carrier could work with it */
};

/* The thread that has a kernel thread to itself, by lease or promotion. */
struct tenant {
	struct thread *_Atomic runnable; /* once it can go on */
	int64_t wake_at;		 /* stands in for its timer; 0 if it has none */
	_Atomic uint64_t waits_since;	 /* in ticks, during lease_wait_in_call(); otherwise 0 */
	bool named;
	/* What keeps it here. See lease_pin(). */
	_Atomic uint32_t pins;
	_Atomic bool is_parent;
	bool has_robust_list;
	const void *lock; /* the shared lock of the call in progress, if that has pinned it */
};

/* See kernel/lease.h. */
struct lease {
	struct thread *_Atomic thread;
	_Atomic bool revoked;
	_Atomic uint8_t cut;
	bool tied; /* the thread cannot leave just now */
	bool is_for_speed, was_pinned;
	uint8_t reason;
	uint16_t call; /* that pinned it; see base/cause.h */
	_Atomic uint32_t activity;
	uint32_t unpinned_waits; /* since the last pin */
	uint64_t waited_at;	 /* when the main thread's latest wait began */
	/* Since its last review: */
	uint64_t began_at;
	int64_t cpu_at_first;
	uint32_t waits, calls, loops, emulated_at_first;
	struct { /* the monitor's own */
		uint32_t activity, reapings;
		uint64_t run;
		int64_t active_at, cpu;
	} seen;
};

struct kthread {
	struct cpu cpu;
	struct thread *_Atomic current; /* the thread that it runs, or makes a call for */
	_Atomic uint64_t switched_at;	/* in CPU ticks */
	uint32_t calls_at_switch;	/* kthread_emulated_calls() then */
	struct {
		unsigned depth;
		struct thread *first, *last;
	} deferred_wakes;	 /* see wait.h */
	struct carrier *carrier; /* see carrier.h */
	_Atomic bool released;	 /* likewise */
	struct node *node;	 /* where it runs threads */
	struct ring *ring;
	struct begun_write {	/* see syscall/net/at_once.c */
		int32_t result; /* 0 if there is none */
		uint8_t kind;
	} begun_write;
	_Atomic enum kthread_role role;
	_Atomic pid_t tid; /* the kernel clears it at exit */
	_Atomic uint32_t doorbell;
	_Atomic uint8_t phase;
	_Atomic bool substitutes;  /* in the kernel, it makes another call than the program's */
	_Atomic uint8_t cancelled; /* a pool worker is to give up its call */
	int16_t cut_result;	   /* what the latest CALL_CUT stands for */
	_Atomic uint32_t signals_seen;
	struct kick_record kicks;
	struct remote_call *_Atomic remote_call;
	_Atomic bool ends_thread; /* it is in a thread's exit call */
	uint8_t class;		  /* whose supply it belongs to */
	bool has_forked;	  /* for a thread that it did not have to itself */
	_Atomic bool dispatches;  /* it has turned on syscall dispatch */
	bool is_spent;		  /* it is to exit, and not go back there */
	/* Set once it has left the table that the others share. See syscall/proc/own_table.h. */
	struct lineage *own_descriptors;
	struct kernel_state state;
	bool alive;	/* under the roster's lock */
	bool on_roster; /* likewise */
	void (*main)(struct kthread *self);
	struct kthread *_Atomic next;
	struct kthread *older, *newer, *next_unused; /* among all records */
	struct {
		struct link link;
		uint8_t shelf;		   /* where it idles; see kernel/supply.c */
		_Atomic uint8_t listed_on; /* that, or 0; written under its lock */
		void (*_Atomic job)(struct kthread *self);
		void *data;
		struct kthread *relief; /* takes its carrier while it waits for a tied thread */
		struct thread *tied;
		struct carrier *own_carrier; /* if it is a first holder */
	} supply;
	struct tenant tenant;
	struct promotion promotion;
	struct lease lease;
	uint32_t sleeps; /* its voluntary switches when last read, plus those it has meant since */
	struct {	 /* what can explain the others; see kernel/policy.c */
		uint8_t mappings; /* bit 0: it has changed some since that reading; bit 1: before */
		bool slow_call;	  /* of another kind; noted only while `mappings` is set */
		uint32_t transfers; /* major faults and blocks, when last read */
	} stall_causes;
	struct {
		uint64_t ticks; /* when the kernel's clock was last read, plus the sleep since */
		int64_t time;
	} cpu_mark;
	siginfo_t fault;
	struct fault_detail fault_detail;
	struct {
		void *memory;
		size_t size;
	} spare_block; /* see kthread_alloc() */
	struct sampler sampler;
	pid_t traced_id; /* of the last thread that it was seen to run */
	_Atomic uint64_t switches[MAX_SWITCH_REASONS]; /* by enum trace_reason */
	struct counters counters;
	struct lineage *_Atomic lineage; /* NULL for the rights of the first class */
	long result_for_all;		 /* of the last kthread_run_on_all(); inherited */
};

extern pid_t process_id;
extern struct latency_record latency_records[LATENCY_RECORDS];
extern struct kthread *_Atomic kthread_roster;	/* read it with kthread_first() */
extern struct kthread *_Atomic kthread_records; /* all, with their counts: the rest are `older` */

void kthread_set_name(const char *name);
/* May the caller have a child? One that asks for it is signalled when the kernel thread ends. */
bool kthread_has_child(void);
/* The newest record on the roster; the rest follow by `next`. A walk needs no lock. It meets each
 * kernel thread that lives throughout just once, and perhaps some that have ended. */
struct kthread *kthread_first(void);
/* The one with this id, or NULL. */
struct kthread *kthread_find(pid_t tid);

/* Sleeps until rung or until the deadline. A ring is remembered, and early returns happen. */
void kthread_sleep(struct kthread *self, int64_t deadline);
/* Likewise, in a syscall that waits. A ring then comes as a kick, which needs no descriptor. */
long kthread_sleep_in_call(struct kthread *self, long number, const long args[6]);
void kthread_ring(struct kthread *k);

/* Makes `k` look at its thread's attention flags, even inside a syscall. */
long kthread_kick(struct kthread *k);
/* Likewise, but not inside a syscall, and never with another kick outstanding. */
bool kthread_kick_politely(struct kthread *k);
/* Waits out a polite kick that is on its way, and replaces one that a tracer has swallowed. */
void kthread_await_kick(struct kthread *self);
/* Set for good once a seccomp filter forbids some kernel thread to kick. */
extern _Atomic bool kicks_may_fail;
/* Some kick relies on a queued one, which the keeper is to check on. */
extern _Atomic bool kicks_have_merged;
/* The kick signal's handler calls this. */
void kthread_answer_kick(struct kthread *self);

static inline void kthread_leave_kernel(struct kthread *self)
{
	STORE(&self->phase, PHASE_FREE, release);
}

/* Right before a call for the program. False if it is a substitute that would trip a filter. The
 * exchange orders this check against kicks_await_checked_calls(). */
static inline bool kthread_enter_kernel(struct kthread *self, long number, const long args[6],
					bool substitutes)
{
	STORE(&self->substitutes, substitutes, relaxed);
	for (uint8_t phase = PHASE_FREE; !CAS(&self->phase, &phase, PHASE_IN_KERNEL);
	     phase = PHASE_FREE)
		kthread_await_kick(self);
	if (likely(!substitutes) || sys_may(number, args))
		return true;
	kthread_leave_kernel(self);
	return false;
}

static inline struct kthread *kthread_self(void)
{
	return (struct kthread *)cpu_self();
}

static inline struct kthread_caches *kthread_caches(void)
{
	return kthread_self()->cpu.stack;
}

/* For a promoted thread's own kernel thread, when that thread has ended. */
static inline void kthread_dismiss(struct kthread *k)
{
	STORE(&k->promotion.holds_rights, false, relaxed);
	STORE(&k->promotion.ended, true, release);
	kthread_ring(k);
}

/* Is the calling kernel thread a promoted thread's own? */
static inline bool runs_promoted(void)
{
	return LOAD(&kthread_self()->role, relaxed) == KTHREAD_PROMOTED;
}

/* Can the kernel hold signals that are meant for this kernel thread's thread alone? */
static inline bool kthread_has_own_signals(struct kthread *k)
{
	return LOAD(&k->role, relaxed) == KTHREAD_PROMOTED || LOAD(&k->tid, relaxed) == process_id;
}

static inline void count(enum counter counter)
{
	counters_add(&kthread_self()->counters, counter, 1);
}

static inline uint32_t kthread_emulated_calls(struct kthread *k)
{
	return (uint32_t)LOAD(&k->counters.values[COUNT_CALLS_EMULATED], relaxed);
}

/* Like memory_alloc(), for what each call needs anew: mostly this takes no lock. Not zeroed. */
void *kthread_alloc(size_t size);
void kthread_free(void *memory, size_t size);

uint64_t counter_total(enum counter counter);
