/* liburing's own functions may use vector registers and the TLS canary, so they are called only
 * between threads. Its inline ones are compiled here, and can be used anywhere. */
#include "io/ring.h"

#include <liburing.h>

#include "base/memory.h"
#include "io/poller.h"
#include "sched/wait.h"

/* Rings count against RLIMIT_MEMLOCK, so they are small. */
enum { BATCH_ENTRIES = 32, FILE_ENTRIES = 64, FILE_COMPLETIONS = 256 };

enum { LONG_QUEUE = 160 };

struct carrier_io {
	struct io_uring ring;
	unsigned batched;
};

static PER_ACTIVATION struct {
	struct io_uring ring;
	struct hidden hidden;
	struct lock submit_lock, reap_lock;
	_Atomic unsigned in_flight;
	_Atomic bool open;
	bool mapped, ever_open;
} files;

long ring_open(void)
{
	struct io_uring_params parameters = {
		.flags = IORING_SETUP_CQSIZE | IORING_SETUP_SUBMIT_ALL | IORING_SETUP_COOP_TASKRUN,
		.cq_entries = FILE_COMPLETIONS,
	};

	lock(&files.reap_lock);
	if (files.mapped)
		io_uring_queue_exit(&files.ring);
	long result = io_uring_queue_init_params(FILE_ENTRIES, &files.ring, &parameters);

	files.mapped = !result;
	unlock(&files.reap_lock);
	STORE(&files.hidden.fd, -1, relaxed);
	if (result)
		return result;
	io_uring_ring_dontfork(&files.ring);
	result = hidden_adopt(files.ring.ring_fd, &files.hidden);
	files.ring.ring_fd = -1;
	if (result >= 0)
		result = poller_watch_ring((int)result);
	if (result)
		hidden_close(&files.hidden);
	files.ever_open |= !result;
	STORE(&files.open, !result, release);
	return result;
}

/* The memory goes only when the ring is next opened, where liburing may be called. */
void ring_close(struct thread *self)
{
	/* Either an operation sees the ring closed, or this sees the operation. */
	if (!EXCHANGE(&files.open, false, seq_cst))
		return;
	while (LOAD(&files.in_flight, seq_cst))
		thread_suspend(self, STEP_YIELD);
	hidden_close(&files.hidden);
}

bool ring_is_open(void)
{
	return files.ever_open;
}

void ring_prepare_carrier(struct carrier *self)
{
	struct io_uring_params parameters = {
		.flags = IORING_SETUP_SUBMIT_ALL | IORING_SETUP_SINGLE_ISSUER |
			 IORING_SETUP_COOP_TASKRUN,
	};
	/* A spare starts while the program runs, which would see the ring take a number. */
	struct carrier_io *io = ring_is_open() && !self->spare ? memory_alloc(sizeof(*io)) : NULL;

	/* A carrier that gets no ring makes its transfers directly. */
	if (!io || io_uring_queue_init_params(BATCH_ENTRIES, &io->ring, &parameters))
		return;
	io_uring_ring_dontfork(&io->ring);
	/* A registered ring needs no descriptor, so it has none to hide. */
	if (io_uring_register_ring_fd(&io->ring) == 1)
		self->io = io;
	sys(SYS_close, io->ring.ring_fd);
}

static long enqueue_and_wait(struct thread *self, struct operation *operation)
{
	struct carrier *c = carrier_self();

	operation->thread = self;
	STORE(&operation->done, false, relaxed);
	operation->next = LOAD(&c->batch, relaxed);
	while (!CAS(&c->batch, &operation->next, operation))
		continue;
	wait_for_flag(self, WAIT_RING, &operation->done);
	return operation->result;
}

long ring_transfer(struct thread *self, struct operation *operation)
{
	struct carrier *c = carrier_self();
	uint32_t waiting = runq_length(&c->queue);

	/* A small batch costs more than plain calls, and threads that compute make only small ones.
	 * Behind a long queue the thread would come back late, and out of the cache. */
	if (!c->io || (waiting < 2 && !LOAD(&c->batch, relaxed)) || waiting > LONG_QUEUE ||
	    clock_ticks() - LOAD(&c->switched_at, relaxed) > BRIEF_TICKS)
		return RING_DECLINED;
	if (++c->io->batched >= BATCH_ENTRIES)
		c->chores_at = 0;
	return enqueue_and_wait(self, operation);
}

long ring_file_operation(struct thread *self, struct operation *operation)
{
	long result = RING_DECLINED;

	if (!LOAD(&files.open, relaxed) || carrier_is_private(carrier_self()))
		return result;
	if (FETCH(add, &files.in_flight, 1, seq_cst) < FILE_COMPLETIONS &&
	    LOAD(&files.open, seq_cst))
		result = enqueue_and_wait(self, operation);
	FETCH(sub, &files.in_flight, 1, release);
	/* The kernel drops a request whose submitter exits, and will not wait on an O_NONBLOCK
	 * file. */
	return result == -ECANCELED || result == -EAGAIN || result == -EINTR ? RING_DECLINED :
									       result;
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

		/* The slot is given up first: the woken thread may start another operation. */
		io_uring_cq_advance(ring, 1);
		if (operation)
			complete(operation, result);
		reaped++;
	}
	return reaped;
}

void ring_reap(void)
{
	lock(&files.reap_lock);
	if (files.mapped)
		reap(&files.ring);
	unlock(&files.reap_lock);
}

static void prepare(struct io_uring_sqe *entry, struct operation *operation)
{
	io_uring_prep_rw(operation->opcode, entry, operation->fd, operation->buffer,
			 operation->length, operation->offset);
	entry->msg_flags = operation->flags; /* shares its place with the other calls' flags */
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

static void submit_file_operation(struct operation *operation)
{
	lock(&files.submit_lock);
	prepare(io_uring_get_sqe(&files.ring), operation);
	files.ring.enter_ring_fd = hidden_hold(&files.hidden);
	io_uring_submit(&files.ring);
	hidden_release(&files.hidden);
	decline_unsubmitted(&files.ring);
	unlock(&files.submit_lock);
}

static void submit_transfers(struct carrier_io *io)
{
	if (!io_uring_sq_ready(&io->ring))
		return;
	int submitted = io_uring_submit(&io->ring);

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

void ring_flush(struct carrier *self)
{
	tls_use_blank();
	for (struct operation *operation = take_batch_in_order(self), *next; operation;
	     operation = next) {
		next = operation->next;
		count(COUNT_RING_OPERATIONS);
		if (operation->opcode != IORING_OP_SEND && operation->opcode != IORING_OP_RECV) {
			submit_file_operation(operation);
			continue;
		}
		if (!io_uring_sq_space_left(&self->io->ring))
			submit_transfers(self->io);
		prepare(io_uring_get_sqe(&self->io->ring), operation);
	}
	if (self->io) {
		submit_transfers(self->io);
		self->io->batched = 0;
	}
	/* A busy carrier polls seldom, and a thread that syncs a log often holds up many others. */
	if (LOAD(&files.in_flight, relaxed))
		ring_reap();
}

void ring_abandon_batch(struct carrier *stuck)
{
	for (struct operation *operation = take_batch_in_order(stuck), *next; operation;
	     operation = next) {
		next = operation->next;
		complete(operation, RING_DECLINED);
	}
}
