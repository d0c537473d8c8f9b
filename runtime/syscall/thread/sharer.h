/* sharer.h - serves the calls of a sharer (syscall/signal/signal_sharing.c), which all trap. Those
 * that concern actions, the mask, children or the trapping itself are made in the signal handler,
 * and the rest from the runtime's code once that has returned.
 *
 * When the parent's last thread needs to be alone while a sharer lives, it becomes one too: the
 * *heir*. Whoever is then the last to use the table of actions puts the program's own into it. */
#pragma once

#include "arch/bystander.h"
#include "sched/base/thread_state.h"
#include "syscall/call/filter.h"

/* What the kernel would apply to a sharer's calls, if they did not trap first. */
struct sharer {
	struct bystander bystander;
	struct dispatch_rule rule;
	const struct sharer *filtered; /* the record for its children; NULL without a filter */
	const struct sharer *older;
	struct filter *filter; /* the code of the newest, if `filtered` is this record */
};

struct sharer_trap {
	siginfo_t *info;
	ucontext_t *frame;
	struct context call;
	long number, args[6]; /* in the caller's table */
	long twin;	      /* in the 64-bit one, or negative */
	bool is_32_bit;
};

/* sharer_calls.c: the hook for signal_sharing_prepare(). */
bool sharer_intercept(siginfo_t *info, ucontext_t *frame);

/* sharer_clone.c. Returns SHARER_UNSERVED without memory. */
enum { SHARER_UNSERVED = -4096 };
long sharer_clone(const struct sharer_trap *trap);
/* Set for good once one has a child that shares the actions too, and whose end nobody sees. */
extern _Atomic bool sharers_have_children;

/* sharer_records.c. Equal records are one, and none is freed. These return NULL if there is no
 * room, or if `from` is NULL. */
const struct sharer *sharer_with_rule(const struct sharer *from, const struct dispatch_rule *rule);
/* Also NULL if the code cannot be read. Without `given`, for strict mode. */
const struct sharer *sharer_with_filter(const struct sharer *from, const struct sock_fprog *given,
					int (*read)(void *to, const void *from, size_t size));
/* For a sharer that takes over these filters of a thread's. Without room it has no record of them.
 */
const struct sharer *sharer_under(const struct filter *filter);

static inline const struct sharer *sharer_self(void)
{
	return (const struct sharer *)bystander_self();
}

static inline struct filter *sharer_filter(const struct sharer *s)
{
	return s && s->filtered ? s->filtered->filter : NULL;
}
