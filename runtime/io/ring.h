/* ring.h - io_uring, in two roles. Each carrier has a ring for batches of socket transfers, which
 * never stay pending. One shared ring takes file operations, and the poller hears of its
 * completions. */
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
	uint64_t offset;

	struct operation *next;
	struct thread *thread;
	long result;
	_Atomic bool done;
};

/* Returns why io_uring cannot be used, as a negative errno. The caller's vectors may be lost. */
long ring_open(void);
/* Stays true while the file ring is given up. */
bool ring_is_open(void);
/* From a coroutine: lets the file ring's operations finish, and gives it up. */
void ring_close(struct thread *self);
/* From a coroutine: a send or receive that does not wait. Declined unless a batch would pay. */
long ring_transfer(struct thread *self, struct operation *operation);
/* From a coroutine: a read, write or sync of a file. */
long ring_file_operation(struct thread *self, struct operation *operation);
/* For the poller. */
void ring_reap(void);

/* The scheduler's hooks. */
void ring_prepare_carrier(struct carrier *self);
void ring_flush(struct carrier *self);
void ring_abandon_batch(struct carrier *stuck);
