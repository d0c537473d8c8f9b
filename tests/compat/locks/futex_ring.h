/* A ring of one entry, for futex operations. */
#pragma once
#include "check.h"
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { OP_FUTEX_WAIT = 51, OP_FUTEX_WAKE, PRIVATE_32 = 2 | FUTEX_PRIVATE_FLAG };
static struct io_uring_params layout;
static struct io_uring_sqe *entries;
static char *queues;
static int ring;
#define FIELD(offset) ((_Atomic unsigned *)(queues + layout.offset))

static inline void prepare(int opcode, unsigned *futex, long value)
{
	entries[0] = (struct io_uring_sqe){ .opcode = opcode,
					    .fd = PRIVATE_32,
					    .addr = (long)futex,
					    .off = value,
					    .addr3 = FUTEX_BITSET_MATCH_ANY };
	++*FIELD(sq_off.tail);
}

static inline void submit(int opcode, unsigned *futex, long value)
{
	prepare(opcode, futex, value);
	EQ(syscall(SYS_io_uring_enter, ring, 1, 0, IORING_ENTER_SQ_WAKEUP, NULL, 0), 1);
}

static inline int completion(void)
{
	while (*FIELD(cq_off.head) == *FIELD(cq_off.tail))
		syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0);
	struct io_uring_cqe *all = (void *)(queues + layout.cq_off.cqes);
	return all[(*FIELD(cq_off.head))++ % layout.cq_entries].res;
}

/* With the flags in `layout`. False if there is no io_uring. */
static inline int open_ring(void)
{
	if ((ring = (int)syscall(SYS_io_uring_setup, 1, &layout)) < 0)
		return 0;
	queues = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	entries = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
	return 1;
}
