/* promote.h - binds a thread for good to a private carrier, for state that only a kernel thread can
 * hold. The process's first kernel thread waits to be the main thread's. */
#pragma once

#include "sched/carrier.h"

/* Makes the calling kernel thread's record. */
struct carrier *promote_adopt_leader(void);
struct carrier *promote_leader(void);
/* From a coroutine: returns 0 on the private carrier. `reason` is a COUNT_PROMOTED_ counter. */
long thread_promote(struct thread *self, enum counter reason);
/* Likewise for any thread, which moves before it next runs the program. Returns the kernel's id. */
long thread_promote_by_id(struct thread *self, pid_t id, enum counter reason);
/* Gives a new thread a private carrier that inherits from the calling one. */
long thread_promote_child(struct thread *child);
/* Would a thread made by the calling one need its kernel state? */
bool thread_has_heritage(struct thread *t);

/* A promoted thread is also known by its carrier's id. Gives its own; any other id is unchanged. */
pid_t promoted_id_for(pid_t id);

/* What the syscall layer keeps about a private carrier. Zero for a new one. */
struct promotion {
	_Atomic pid_t id; /* of the thread that it is for */
	bool has_robust_list;
	_Atomic bool holds_rights; /* see syscall/thread/rights.h */
	bool is_silent;		   /* its seccomp filter forbids the runtime to wake anybody */
	_Atomic bool has_priority; /* or may have */
	int priority;		   /* real-time, when it last waited on a futex */
	_Atomic bool gets_signals; /* the kernel may signal it, as the owner of a file */
	_Atomic unsigned loans;	   /* see signal_relay.c */
	_Atomic int relay_wanted;
	_Atomic bool relay_full;
	struct signal_info relayed;
};

struct promotion *promotion_of_carrier(struct carrier *c);
/* NULL unless the thread is promoted. */
struct promotion *promotion_of(struct thread *t);

/* For the scheduler: sleeps until the carrier's thread can run. */
struct thread *promoted_thread_await(struct carrier *self);
void promoted_thread_ended(struct carrier *c);
bool promoted_thread_has_ended(struct carrier *c);
