/* thread.h - a virtual thread. Records stay mapped for good, so a stale pointer may be read, locked
 * and woken; check `id` under the lock before trusting one. */
#pragma once

#include "base/wheel.h"
#include "sched/base/call_row.h"
#include "sched/base/kthread.h"
#include "sched/base/thread_state.h"

enum thread_state {
	THREAD_FREE,
	THREAD_AWAKE,	 /* running, or in a run queue */
	THREAD_NOTIFIED, /* awake, and its next park returns at once */
	THREAD_PARKED,
};

/* Reasons not to return to the program yet, in context.attention. */
enum {
	ATTENTION_PREEMPT = 1,
	ATTENTION_SIGNAL = 2,
	ATTENTION_PROCESS_SIGNAL = 4, /* chosen to take a signal sent to the process */
	ATTENTION_FAULT = 8,
	ATTENTION_MOVE = 16,	   /* it has been promoted, or may be due to move */
	ATTENTION_EVICT = 32,	   /* its call holds a carrier that nothing can replace */
	ATTENTION_TRACED = 64,	   /* a tracer wants its call's result */
	ATTENTION_CPU_TIMER = 128, /* see syscall/signal/cpu_timers.c */
	ATTENTION_SIGNALS = ATTENTION_SIGNAL | ATTENTION_PROCESS_SIGNAL,
};

/* Probes publish these numbers: add at the end, with a name in preload/description.c. */
enum wait_reason {
	WAIT_FUTEX,
	WAIT_SLEEP,
	WAIT_READ,
	WAIT_WRITE,
	WAIT_POLL,
	WAIT_RING,
	WAIT_POOL,
	WAIT_SIGNAL,
	WAIT_PROMOTION,
	WAIT_CHANNEL,
	WAIT_SELECT,
	WAIT_TASK,
	WAIT_IDLE_WORKER,
	WAIT_REASON_TOTAL,
};

struct futex_waiter {
	union {
		struct link link;
		uint32_t *_Atomic moved_to; /* its word, once it waits in the kernel */
	};
	uint32_t *_Atomic
		word; /* NULL once woken; changes under the lock of its part of the table */
	uint32_t bitset;
	uint8_t kind : 7;
	bool is_shared : 1;		/* named without the private flag */
	_Atomic uint8_t moves;		/* see syscall/futex/outsiders.h */
	_Atomic uint16_t awaited_locks; /* a thread owns at most so many that others wait for */
};

/* See trace.h. Times are in CPU ticks. */
struct thread_trace {
	uint64_t left_at;    /* 0 until it has run */
	uint64_t ready_at;   /* 0 unless this wait for a carrier is being timed */
	uint16_t weight;     /* how many such waits the timed one stands for */
	uint8_t reason;	     /* why it last left a carrier */
	uint16_t departures; /* how often, since kernel/policy.c last asked */
};

/* Why a thread's next switch is of interest to kernel/policy.c. */
enum {
	HINT_NONE,
	HINT_FIRST_RUN,
	HINT_POOL_CALLS,
	HINT_LOOPS,
	HINT_COMPUTES,
	HINT_PIN,
	HINT_MAIN,
	HINT_AMONG_HOGS
};

enum { THREAD_NAME_BYTES = 16 };

/* Each group names the files that write it. */
struct thread {
	struct context context;

	/* thread.c and kernel/ids.c. A new thread is zeroed from after the lock. */
	LOCK(thread) lock;
	_Atomic pid_t id; /* 0 once it has exited */
	uint32_t number;
	_Atomic uint8_t state;

	struct { /* switch.c, kernel/supply.c, and whoever queues the thread */
		long (*resume)(struct thread *self); /* goes on with the call; NULL ends it */
		void *fiber_sp, *kthread_sp;
		struct thread *next;		 /* in a node's queue, or among deferred wakes */
		struct kthread *_Atomic kthread; /* where it runs, or last ran */
		struct kthread *tied_to;
		uint32_t stack_number;
		bool in_fiber;
		bool keeps_running; /* after waking others, so they should go to idle carriers */
		bool runs_next;	    /* once its deferred wake is carried out */
		uint8_t preemption_delays;
	} run;

	struct {		  /* wait.c and cancel.h */
		int64_t deadline; /* on `clock` */
		struct timer timer;
		uint8_t reason, clock;
		bool has_context;
		_Atomic bool cancelled;	  /* by the native API */
		_Atomic uint8_t takes_fd; /* see io/reopening.h */
		bool gave_up; /* cancellation has ended a wait of the call in progress */
	} wait;

	struct { /* home.c, and kernel/promote.c, lease.c, policy.c and hogs.c */
		struct node *home;
		struct kthread *_Atomic own_kthread; /* if it is promoted */
		struct kthread *_Atomic leased;
		struct {
			uint32_t at;
			uint8_t reason, length;
		} __attribute__((packed)) streak;
		uint8_t hint;
		bool stays_virtual; /* the API's workers, whose queues belong to carriers */
		/* One more than the rank of the carrier of its last wait for I/O. */
		uint16_t waited_at;
		uint8_t away_score, pulls, pulled_to;
		bool settled; /* it has asked for its home, and stays there */
		/* One more than the NUMA node that received its last connection. */
		uint8_t accepted_on;
		uint8_t credit; /* among hogs */
	} place;

	/* cputime.h */
	_Atomic uint64_t cpu_ticks;

	/* syscall/table.c: the call in progress */
	uint16_t call;
	uint16_t restart;		    /* the ERESTART code that ended it */
	struct {			    /* syscall/net/reply.h */
		uint8_t sends, usual_sends; /* since its last input; between its last two */
		uint8_t sockets[2];	    /* part of the fds of its last replies */
	} reply;
	const struct call_row *row;

	struct { /* syscall/thread/: what Linux would keep for the task */
		uint32_t *clear_id_at;
		struct creator_hold *creator_hold; /* CLONE_VFORK: its creator waits for its end */
		void *robust_list;
		bool has_rseq : 1;	  /* in `extras`; registered wherever the thread runs */
		uint8_t libc_rseq : 2;	  /* see syscall/thread/libc_rseq.h */
		bool repeats_credentials; /* glibc has told it to repeat another's set*id call */
		uint8_t ids_left, id_run; /* kernel/ids.c: set aside for its children */
		pid_t next_id;
	} task;

	struct thread_trace trace;     /* trace.c */
	struct futex_waiter futex;     /* syscall/futex/ */
	struct thread_signals signals; /* syscall/signal/ */
	struct thread_extras *_Atomic extras;
	char name[THREAD_NAME_BYTES]; /* under the lock */
} CACHE_ALIGNED;

extern struct thread *main_thread;
extern struct slab thread_records;

void threads_init(void);
/* A zeroed, awake thread that has no id yet. NULL at a limit. `*adds`: thread_count() has grown. */
struct thread *thread_new(bool *adds);
/* The thread must have no id, timer or runtime stack. */
void thread_free(struct thread *t);
/* The records in use, and a few more: a freed one leaves a *vacancy* with its carrier, which the
 * next new one there fills, so that carriers do not all write one counter. */
unsigned thread_count(void);
/* Takes the vacancies out of that count. Callers must not overlap. */
void threads_close_vacancies(void);

void threads_note_start(void);
/* True if the thread was the last. */
bool threads_note_exit(struct thread *self);
/* Those that have started and not yet exited: never too few. Reads every carrier. */
unsigned threads_alive(void);

/* NULL if there is no memory. */
struct thread_extras *thread_extras(struct thread *t);
/* Returns the first live thread for which `visit` is true. Threads may come and go meanwhile. */
struct thread *thread_search(bool (*visit)(struct thread *t, void *data), void *data);
/* Likewise, among the records from this number on. Threads mostly end in the order of their
 * records, so a search at each exit should try here first. */
struct thread *thread_search_from(uint32_t number, bool (*visit)(struct thread *t, void *data),
				  void *data);
/* While frugal, each exit gives back the address space that is no longer needed. */
void threads_set_frugal(bool frugal);
/* Gives it back now. */
void threads_shrink(void);
void threads_trim(void);
bool threads_worth_trimming(void);
/* Gives up what the calling kernel thread has cached. */
void threads_drain_caches(void);

/* A thread borrows a runtime stack for a call that may park, and for its wide vector state. */
void thread_borrow_stack(struct thread *t);
void thread_return_stack(struct thread *t);
void *thread_stack_top(const struct thread *t);
void *thread_vector_area(const struct thread *t);

static inline struct thread *thread_self(void)
{
	return LOAD(&kthread_self()->current, relaxed);
}

/* NULL unless the thread is promoted. */
static inline struct promotion *promotion_of(struct thread *t)
{
	struct kthread *k = LOAD(&t->place.own_kthread, acquire);

	return k ? &k->promotion : NULL;
}

/* NULL unless the thread is leased. See kernel/lease.h. */
static inline struct kthread *lease_of(struct thread *t)
{
	return LOAD(&t->place.leased, relaxed);
}

/* Has the calling thread a kernel thread to itself? */
static inline bool thread_has_kthread(struct thread *self)
{
	return lease_of(self) || runs_promoted();
}

extern _Atomic unsigned lease_count;

static inline void lease_end(struct thread *t)
{
	struct kthread *k = lease_of(t);
	bool is_for_speed = k->lease.is_for_speed;

	STORE(&t->place.leased, NULL, relaxed);
	STORE(&k->lease.thread, NULL, release);
	FETCH(sub, &lease_count, 1, relaxed);
	if (is_for_speed || !promotion_of(t))
		count(is_for_speed ? COUNT_LEASES_ENDED : COUNT_DEMOTIONS);
	if (k != kthread_self())
		kthread_ring(k);
}

/* For a thread in a call. False if the monitor has cut that already. */
static inline bool lease_forbid_cut(struct thread *t)
{
	struct kthread *k = lease_of(t);
	uint8_t cut = CUT_ALLOWED;

	return !k || CAS(&k->lease.cut, &cut, CUT_FORBIDDEN) || cut == CUT_FORBIDDEN;
}

/* The kernel thread that is running it just now, or NULL. */
static inline struct kthread *thread_running_on(struct thread *t)
{
	/* With the fence in switch_in(): either an alert sees the thread run, or that sees the
	 * flag. */
	struct kthread *k = LOAD(&t->run.kthread, seq_cst);

	return k && LOAD(&k->current, seq_cst) == t ? k : NULL;
}

static inline uint8_t thread_attention(struct thread *t)
{
	return LOAD(&t->context.attention, relaxed);
}

static inline void thread_flag(struct thread *t, uint8_t attention)
{
	FETCH(or, &t->context.attention, attention, seq_cst);
}

/* Clears attention flags, and returns those of them that were set. */
static inline uint8_t thread_unflag(struct thread *t, uint8_t attention)
{
	if (!(thread_attention(t) & attention))
		return 0;
	return FETCH(and, &t->context.attention, ~attention, seq_cst) & attention;
}
