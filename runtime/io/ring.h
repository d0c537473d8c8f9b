/* ring.h - each carrier's io_uring, which sends a batch of replies (batch.h) in one call.
 * Invariant: every request ends inside the call that submits it. One that stayed pending would end
 * as task work, which the kernel counts as a signal: it cuts short the carrier's next getrandom or
 * large write. So file operations go to the pool. */
#pragma once

#include <sys/socket.h>

#include "sched/thread.h"

/* Rings count against RLIMIT_MEMLOCK, so they are small. */
enum { RING_ENTRIES = 32 };

/* A send with these neither waits nor raises SIGPIPE. Every reply has them, and no other. */
enum { QUIET_SEND = MSG_DONTWAIT | MSG_NOSIGNAL };

struct reply {
	int fd;
	const struct msghdr *message; /* or else the next two */
	const void *buffer;
	uint32_t length;

	_Atomic bool done;
	struct reply *next;
	struct thread *thread;
	long result;
};

/* Returns why io_uring cannot be used, as a negative errno. The caller's vectors may be lost. */
long ring_open(void);
bool ring_is_open(void);
/* From a fiber: returns once no kernel thread will make an io_uring call again. Before
 * ring_open(), with no thread: makes that fail without a syscall. */
void ring_forbid(struct thread *self);
/* Between threads. Sets the result of each reply that the kernel takes. False if the kernel thread
 * has no ring that it may use. */
bool ring_send(struct kthread *self, struct reply *replies);

/* The scheduler's hook. */
void ring_prepare_holder(struct kthread *self);
