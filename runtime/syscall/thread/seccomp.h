/* seccomp.h - syscall dispatch comes before a seccomp filter, so the kernel shows the filter the
 * runtime's calls and not the program's. The runtime therefore gives the program's calls their
 * verdict itself (verdict.c), and does without the calls of its own that would trip the filter
 * (seccomp.c). The filter is in the kernel all the same, with no exemption. */
#pragma once

#include "sched/thread.h"
#include "syscall/call/filter.h"

/* There was a filter before activation. It cannot be read. */
extern bool seccomp_inherited;

/* At activation. */
void seccomp_import(void);
/* In a sharer (sharer.h), at each signal, since the end of the activation undoes it. */
void seccomp_guard_sharer(void);
/* The filters that the calling kernel thread has got since. */
struct filter *seccomp_filter(void);
/* Those that all kernel threads have. */
struct filter *seccomp_common_filter(void);
/* Do the calling kernel thread's allow the call, with one that is being installed on all? */
bool seccomp_passes(long number, const long args[6]);
/* True already while the first is being installed, when the runtime's calls keep to it. */
bool seccomp_any_is_known(void);
/* Puts the runtime's kernel threads under a live thread's filters. `holder` is its kernel thread,
 * given only if every live thread has these very filters. */
long seccomp_extend(struct filter *filter, struct kthread *holder,
		    bool (*serves)(struct kthread *));

/* Could a clone of the calling kernel thread not turn on syscall dispatch, and so run no thread? */
bool seccomp_prevents_clone(void);
/* Then this gives a new thread a clone of the first class's model, which turns that on and takes
 * copies of the filters. Fails unless the thread would then have all of its creator's state. */
long seccomp_promote_child(struct thread *child);

/* While there is a filter: takes the route if it lets the call through. */
long seccomp_dispatch(struct thread *self, call_handler *route);
/* From a fiber whose handler has returned -ENOSYS, perhaps for want of a substitute call. */
long seccomp_after_refusal(struct thread *self);
/* Finishes the thread of a carrier that the kernel has ended. See sched/kernel/monitor.h. */
void seccomp_inherit_carrier(struct kthread *k);

static inline bool seccomp_in_use(void)
{
	return LOAD(&sys_is_forbidden, relaxed);
}

/* The rest is between the three files seccomp*.c. */

/* These filters are never freed, since any kernel thread may be reading them. */
extern struct known_filters {
	struct filter *_Atomic common;
	struct filter *_Atomic coming; /* being installed on all kernel threads */
	struct filter *_Atomic copied; /* to those that run no thread; the kernel sees no kinship */
	_Atomic bool any_known, installing;
	_Atomic bool child_has_copies; /* see seccomp_promote_child() */
	_Atomic bool call_has_worked;  /* so the inherited filter allows seccomp() */
} known_filters;

struct filter *seccomp_first_class_filter(void);
/* Before a filter is installed. */
void seccomp_begin_guarding(void);
/* From here on no kernel thread makes a call of the runtime's own that the filter forbids. */
void seccomp_announce(struct filter *filter);
/* Has each chosen kernel thread install those of the chain that it lacks. */
long seccomp_copy_to_some(bool (*chosen)(struct kthread *), struct filter *newest,
			  bool no_new_privileges);
/* One at a time, so that each builds on the filters that the kernel has. */
void seccomp_begin_installing(void);

static inline void seccomp_end_installing(void)
{
	STORE(&known_filters.installing, false, release);
}
