/* poll.h - waiting for many descriptors. The kernel gives every answer, asked with no timeout or
 * through the poller; the runtime only knows when to ask again. If some file cannot be watched, the
 * program's own call waits on the pool. */
#pragma once

#include "io/fd/readiness.h"

enum { FEW_ENTRIES = 8 };

struct poll_entry {
	struct io_waiter waiter;
	struct descriptor *descriptor;
	int fd;
	uint32_t events, edges[2];
};

struct polling {
	struct thread *thread;
	long (*ask)(struct polling *polling);
	long (*block)(struct polling *polling, struct timespec *timeout);
	int64_t deadline;
	uint64_t round; /* the poller's, when the wait began */
	bool exclusive; /* it is epoll_wait, which a stop of the process ends */
	uint32_t stops;
	bool unaided; /* it blocks the thread's own kernel thread, until the lease is to end */
	bool asked;   /* and found nothing, after the entries' edges had added up to `edge_sum` */
	uint32_t edge_sum;
	bool joined;
	bool has_constant_file; /* a file whose readiness never changes */
	size_t count, capacity;
	struct poll_entry *entries;
	struct poll_entry few[FEW_ENTRIES];
};

/* Allocates entries. Follow with polling_add() for each, then poll_until_ready(). */
long polling_reserve(struct polling *p, size_t capacity);
void polling_add(struct polling *p, int fd, uint32_t events);
/* For `block`: makes a call that waits. */
long polling_wait_in(struct polling *p, long number, const long args[6]);
/* Returns the kernel's answer, 0 at the deadline, or -EINTR. Frees the entries. */
long poll_until_ready(struct polling *p);
