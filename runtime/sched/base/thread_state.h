/* thread_state.h - what Linux keeps for each thread, and the syscall layer keeps in its place. */
#pragma once

#include "arch/rseq.h"
#include "base/cause.h"
#include "base/list.h"
#include "base/sys.h"

/* The part of a siginfo_t that the kernel keeps. */
struct signal_info {
	int signal, error, code;
	_Alignas(8) char fields[32];
};

struct thread_signals {
	_Atomic sigbits mask;
	_Atomic sigbits pending; /* changes under the thread's lock, with the queue */
	_Atomic sigbits caught;	 /* raised by the kernel on its carrier, and not yet in the queue */
	_Atomic sigbits awaited; /* by sigtimedwait */
	sigbits saved_mask;
	struct list queue;
	bool restores_mask;	 /* to saved_mask, when a handler returns or the call does */
	_Atomic uint8_t watch;	 /* see signalfd.c */
	_Atomic bool is_witness; /* or was; see signal_fatal.c */
};

struct usage_counts {
	long system_us, minor_faults, major_faults, blocks_in, blocks_out, waits, preemptions;
};

/* The timers on a thread's CPU clock. See syscall/signal/cpu_timers.c, whose lock guards it. */
struct cpu_watch {
	struct list timers; /* by expiry */
	struct link link;
	struct thread *thread;
	bool swept;
	/* The thread's lock is enough to read these, and to change the last two. */
	bool listed;
	int64_t due;	 /* on the thread's clock, or 0 */
	int64_t look_at; /* on the wall's: it cannot be due before */
	bool sampled;	 /* a tick has found it running */
};

/* See syscall/thread/own_dispatch.c. */
struct dispatch_rule {
	bool is_on;
	uintptr_t exempt_start, exempt_size;
	const char *selector;
};

/* What few threads need. Once made, it stays until the thread ends. */
struct thread_extras {
	struct signal_info claimed; /* the signal that has interrupted a wait */
	stack_t altstack;
	uint64_t timer_key; /* tells it from a later thread with its id; see timers.h */
	struct cpu_watch cpu_watch;
	uint64_t cpu_reported;
	uintptr_t gs_base; /* see arch/bases.h */
	struct rseq_registration rseq;
	uint32_t robust_list_32; /* see arch/compat/compat.h */
	struct dispatch_rule dispatch;
	struct {
		struct usage_counts total, last; /* `last` is the carrier's, at the last look */
		uint64_t switched_at;		 /* the carrier's, which names one run */
		int64_t user_us;
	} usage;
};

/* What is kept about a promoted thread's own kernel thread. Zero for a new one. */
struct promotion {
	_Atomic pid_t id; /* of the thread that it is for */
	_Atomic bool ended;
	struct cause cause;
	uint64_t began_at; /* in ticks */
	/* Under the thread's lock. Unless it lasts, a promotion may end while no call needs it. */
	bool lasts;
	uint32_t calls_begun, calls_ended;
	_Atomic bool may_end;
	uint8_t crowd;		     /* see kernel/class.c; 0 if it is counted in none */
	_Atomic bool holds_rights;   /* see syscall/thread/rights.h */
	bool is_silent;		     /* its seccomp filter forbids the runtime to wake anybody */
	_Atomic bool has_priority;   /* or may have */
	int priority;		     /* real-time, when it last waited on a futex */
	struct kthread *left_behind; /* it knows where a probed function returns to */
	_Atomic uint32_t lends_to;   /* see syscall/futex/lending.c */
	_Atomic bool gets_signals;   /* the kernel may signal it, as the owner of a file */
	_Atomic unsigned stagings;   /* see signal_relay.c */
	_Atomic int relay_wanted;
	_Atomic sigbits relay_paused;
};
