/* filter.h - the runtime's copy of the program's seccomp filters, and what they say of a call.
 * A filter never changes once it is in use. It stands for itself and for all the earlier ones. */
#pragma once

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#include "sched/base/kthread.h"

enum { FILTER_KNOWN_CALLS = 512 };

struct filter {
	struct lineage lineage;
	struct filter *earlier;
	unsigned depth;
	bool strict;	     /* it stands for strict mode */
	bool has_listener;   /* it or an earlier one, which no copy can share */
	bool forbids_waking; /* the runtime's own futex calls */
	bool forbids_kicking;
	bool forbids_dispatch; /* which a new kernel thread must turn on, to run a thread */
	bool forbids_asking;   /* what a file is, or whether it blocks */
	const char *lacks;     /* calls that the runtime's kernel threads need, or NULL */
	char names[80];	       /* the text of that */
	uint64_t always_allowed[FILTER_KNOWN_CALLS / 64];
	unsigned short length;
	struct sock_filter code[];
};

/* Copies the program's filter, or with NULL makes strict mode's. Returns 0 or a negative errno. */
long filter_new(struct filter **made, const struct sock_fprog *given, struct filter *earlier);
/* Likewise in so many bytes of the caller's, which filter_release() must not be given. */
size_t filter_size(const struct sock_fprog *given);
long filter_fill(struct filter *filter, const struct sock_fprog *given, struct filter *earlier,
		 int (*read)(void *to, const void *from, size_t size));
/* The action and its data. Safe in a signal handler, and with code that the kernel would refuse. */
uint32_t filter_verdict(const struct filter *filter, int number, const long args[6], uintptr_t ip);
uint32_t filter_verdict_on(const struct filter *filter, const struct seccomp_data *data);
/* Would a call from the runtime's code go on to the kernel, or to a supervisor? */
bool filter_passes(const struct filter *filter, int number, const long args[6]);
/* Would this code, which the kernel has accepted, kill or trap for a call of the runtime's? */
bool filter_code_is_fatal(const struct sock_fprog *code, int number, const long args[6]);

static inline struct filter *filter_retain(struct filter *filter)
{
	return (struct filter *)lineage_retain((struct lineage *)filter);
}

static inline void filter_release(struct filter *filter)
{
	lineage_release((struct lineage *)filter);
}

static inline unsigned filter_depth(const struct filter *filter)
{
	return filter ? filter->depth : 0;
}

static inline bool filter_descends_from(const struct filter *filter, const struct filter *ancestor)
{
	while (filter_depth(filter) > filter_depth(ancestor))
		filter = filter->earlier;
	return filter == ancestor;
}
