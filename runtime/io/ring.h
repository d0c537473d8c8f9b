/* ring.h - each carrier's io_uring, for batches of socket transfers.
 * Invariant: every request ends inside the call that submits it. One that stayed pending would end
 * as task work, which the kernel counts as a signal: it cuts short the carrier's next getrandom or
 * large write. So file operations go to the pool.
 * A transfer that waits for a page holds up its whole batch, whose results the kernel posts at the
 * end. The monitor rescues the carrier, but not those threads. So a process that serves pages
 * itself makes no batches, and others pause after such a wait. */
#pragma once

#include <linux/io_uring.h>

#include "sched/carrier.h"

/* The ring did not carry out the operation: make the call some other way. */
enum { RING_DECLINED = -ENOSYS };

struct operation {
	uint8_t opcode;
	int fd;
	void *buffer;
	uint32_t length, flags;

	struct operation *next;
	struct thread *thread;
	long result;
	_Atomic bool done;
};

/* Returns why io_uring cannot be used, as a negative errno. The caller's vectors may be lost. */
long ring_open(void);
bool ring_is_open(void);
/* From a fiber: returns once no kernel thread will make an io_uring call again. Before
 * ring_open(), with no thread: makes that fail without a syscall. */
void ring_forbid(struct thread *self);
/* From a fiber: a send or receive that does not wait. Declined unless a batch would pay. */
long ring_transfer(struct thread *self, struct operation *operation);

/* The scheduler's hooks. */
void ring_prepare_holder(struct kthread *self);
/* Does not return if the monitor has taken the carrier meanwhile. */
void ring_flush(struct carrier *c);
