/* liburing's own functions may use vector registers and the TLS canary, so they are called only
 * between threads. Its inline ones are compiled here, and can be used anywhere. */
#include "io/ring.h"

#include <liburing.h>
#include <sys/resource.h>

#include "arch/vectors.h"
#include "base/memory.h"
#include "io/fd/descriptor.h"
#include "sched/kernel/supply.h"
#include "sched/wait.h"

#define PAUSE_TICKS clock_ticks_in(SECOND)

/* Rings count against RLIMIT_MEMLOCK, so they are small. */
enum { BATCH_ENTRIES = 32 };

enum { LONG_QUEUE = 160 };

/* Each transfer in a batch costs a switch. Threads that do much between transfers fill batches
 * slowly, and come back from them to a cold cache. */
enum { BATCHES_JUDGED = 32, SMALLEST_MEAN_BATCH = 6 };
#define SMALL_BATCH_PAUSE_TICKS clock_ticks_in(200 * MILLISECOND)

struct ring {
	struct io_uring ring;
	unsigned batched;
	unsigned batches, transfers; /* since they were last judged */
	uint64_t paused_until;
	long slow_faults; /* of its kernel thread, when that last lost its carrier in a batch */
	_Atomic bool flushing;
};

static PER_ACTIVATION bool opened;
static PER_ACTIVATION _Atomic bool forbidden;

/* The trial ring stays mapped: the kernel's work on freeing it would cut a later call short. */
long ring_open(void)
{
	struct io_uring_params parameters = {
		.flags = IORING_SETUP_SUBMIT_ALL | IORING_SETUP_COOP_TASKRUN,
	};
	struct io_uring trial;

	if (LOAD(&forbidden, relaxed))
		return -EPERM;
	if (opened)
		return 0;
	long result = io_uring_queue_init_params(1, &trial, &parameters);

	if (result)
		return result;
	io_uring_ring_dontfork(&trial);
	sys(SYS_close, trial.ring_fd);
	opened = true;
	return 0;
}

bool ring_is_open(void)
{
	return opened;
}

void ring_forbid(struct thread *self)
{
	/* Either a flush sees the ban, or this sees the flush. */
	STORE(&forbidden, true, seq_cst);
	for (struct kthread *k = self ? kthread_first() : NULL; k; k = k->next)
		while (k->ring && LOAD(&k->ring->flushing, seq_cst))
			thread_suspend(self, STEP_YIELD);
}

void ring_prepare_holder(struct kthread *self)
{
	struct io_uring_params parameters = {
		.flags = IORING_SETUP_SUBMIT_ALL | IORING_SETUP_SINGLE_ISSUER |
			 IORING_SETUP_COOP_TASKRUN,
	};
	struct ring *io = ring_is_open() ? memory_alloc(sizeof(*io)) : NULL;

	/* A carrier that gets no ring makes its transfers directly. */
	if (!io || io_uring_queue_init_params(BATCH_ENTRIES, &io->ring, &parameters))
		return;
	io_uring_ring_dontfork(&io->ring);
	/* A registered ring needs no descriptor, so it has none to hide. */
	if (io_uring_register_ring_fd(&io->ring) == 1)
		self->ring = io;
	sys(SYS_close, io->ring.ring_fd);
}

static long enqueue_and_wait(struct thread *self, struct operation *operation)
{
	struct carrier *c = carrier_acquire(kthread_self());

	if (!c)
		return RING_DECLINED;
	operation->thread = self;
	STORE(&operation->done, false, relaxed);
	operation->next = LOAD(&c->batch, relaxed);
	while (!CAS(&c->batch, &operation->next, operation))
		continue;
	carrier_release(kthread_self());
	wait_for_flag(self, WAIT_RING, &operation->done);
	return operation->result;
}

long ring_transfer(struct thread *self, struct operation *operation)
{
	struct kthread *k = kthread_self();
	struct carrier *c = k->ring ? k->carrier : NULL;
	uint32_t waiting = c ? runq_length(&c->queue) : 0;

	/* Behind a long queue the thread would come back late, and out of the cache. */
	if (!c || (waiting < 2 && !LOAD(&c->batch, relaxed)) || waiting > LONG_QUEUE)
		return RING_DECLINED;
	uint64_t now = clock_ticks();

	if (now - LOAD(&k->switched_at, relaxed) > BRIEF_TICKS || now < k->ring->paused_until ||
	    LOAD(&forbidden, relaxed) || LOAD(&process_serves_pages, relaxed))
		return RING_DECLINED;
	if (unlikely(keys_read() != KEYS_INITIAL)) /* a batch runs with those */
		return RING_DECLINED;
	if (++k->ring->batched >= BATCH_ENTRIES)
		c->housekeeping_at = 0;
	return enqueue_and_wait(self, operation);
}

static void complete(struct operation *operation, long result)
{
	struct thread *t = operation->thread;

	operation->result = result;
	STORE(&operation->done, true, release);
	thread_wake_in_turn(t);
}

static unsigned reap(struct io_uring *ring)
{
	struct io_uring_cqe *completion;
	unsigned head, reaped = 0;

	io_uring_for_each_cqe(ring, head, completion)
	{
		struct operation *operation = io_uring_cqe_get_data(completion);
		long result = completion->res;

		io_uring_cq_advance(ring, 1);
		complete(operation, result);
		reaped++;
	}
	return reaped;
}

static void prepare(struct io_uring_sqe *entry, struct operation *operation)
{
	io_uring_prep_rw(operation->opcode, entry, operation->fd, operation->buffer,
			 operation->length, 0);
	entry->msg_flags = operation->flags;
	io_uring_sqe_set_data(entry, operation);
}

/* Takes back the entries that the kernel has not consumed, when it is out of memory. */
static void decline_unsubmitted(struct io_uring *ring)
{
	struct io_uring_sq *queue = &ring->sq;

	for (unsigned i = *queue->khead; i != queue->sqe_tail; i++)
		complete((struct operation *)queue->sqes[i & queue->ring_mask].user_data,
			 RING_DECLINED);
	*queue->ktail = queue->sqe_head = queue->sqe_tail = *queue->khead;
}

static void submit_transfers(struct ring *io)
{
	if (!io_uring_sq_ready(&io->ring))
		return;
	carrier_expose(kthread_self());
	int submitted = io_uring_submit(&io->ring);

	carrier_cover(kthread_self());
	count(COUNT_RING_BATCHES);
	decline_unsubmitted(&io->ring);
	for (int left = submitted - (int)reap(&io->ring); left > 0; left -= (int)reap(&io->ring))
		io_uring_submit_and_wait(&io->ring, 1);
}

static struct operation *take_batch_in_order(struct carrier *c)
{
	struct operation *newest = EXCHANGE(&c->batch, NULL, acquire), *oldest = NULL;

	for (struct operation *next; newest; newest = next) {
		next = newest->next;
		newest->next = oldest;
		oldest = newest;
	}
	return oldest;
}

static void judge_batch(struct ring *io)
{
	io->transfers += io->batched;
	io->batched = 0;
	if (++io->batches < BATCHES_JUDGED)
		return;
	if (io->transfers < BATCHES_JUDGED * SMALLEST_MEAN_BATCH)
		io->paused_until = MAX(io->paused_until, clock_ticks() + SMALL_BATCH_PAUSE_TICKS);
	io->batches = io->transfers = 0;
}

static void submit_batch(struct ring *io, struct operation *operation)
{
	tls_use_blank();
	for (struct operation *next; operation; operation = next) {
		next = operation->next;
		count(COUNT_RING_OPERATIONS);
		if (!io_uring_sq_space_left(&io->ring))
			submit_transfers(io);
		prepare(io_uring_get_sqe(&io->ring), operation);
	}
	submit_transfers(io);
	judge_batch(io);
}

/* The kernel thread may also just have been short of a CPU. */
static void pause_after_slow_fault(struct ring *io)
{
	struct rusage usage = { 0 };

	sys(SYS_getrusage, RUSAGE_THREAD, &usage);
	if (usage.ru_majflt != io->slow_faults)
		io->paused_until = clock_ticks() + PAUSE_TICKS;
	io->slow_faults = usage.ru_majflt;
}

void ring_flush(struct carrier *c)
{
	struct operation *batch = take_batch_in_order(c);
	struct kthread *self = kthread_self();
	struct ring *io = self->ring;

	if (io) {
		STORE(&io->flushing, true, seq_cst);
		if (!LOAD(&forbidden, seq_cst) && !LOAD(&process_serves_pages, seq_cst)) {
			submit_batch(io, batch);
			batch = NULL;
		}
		STORE(&io->flushing, false, release);
	}
	for (struct operation *next; batch; batch = next) {
		next = batch->next;
		complete(batch, RING_DECLINED);
	}
	if (io && unlikely(!self->carrier)) { /* the next holder looks for work afresh */
		pause_after_slow_fault(io);
		supply_stand_down(self);
	}
}
