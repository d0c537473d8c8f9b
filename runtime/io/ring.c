/* liburing's own functions may use vector registers and the TLS canary, so they are called only
 * between threads. Its inline ones are compiled here, and can be used anywhere. */
#include "io/ring.h"

#include <liburing.h>

#include "base/memory.h"
#include "sched/wait.h"

struct ring {
	struct io_uring ring;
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

	/* A carrier that gets no ring sends its replies one by one. */
	if (!io || io_uring_queue_init_params(RING_ENTRIES, &io->ring, &parameters))
		return;
	io_uring_ring_dontfork(&io->ring);
	/* A registered ring needs no descriptor, so it has none to hide. */
	if (io_uring_register_ring_fd(&io->ring) == 1)
		self->ring = io;
	sys(SYS_close, io->ring.ring_fd);
}

static unsigned reap(struct io_uring *ring)
{
	struct io_uring_cqe *completion;
	unsigned head, reaped = 0;

	io_uring_for_each_cqe(ring, head, completion)
	{
		((struct reply *)io_uring_cqe_get_data(completion))->result = completion->res;
		reaped++;
	}
	io_uring_cq_advance(ring, reaped);
	return reaped;
}

static void prepare(struct io_uring_sqe *entry, struct reply *reply)
{
	if (reply->message)
		io_uring_prep_sendmsg(entry, reply->fd, reply->message, QUIET_SEND);
	else
		io_uring_prep_send(entry, reply->fd, reply->buffer, reply->length, QUIET_SEND);
	io_uring_sqe_set_data(entry, reply);
	count(COUNT_RING_OPERATIONS);
}

/* The kernel leaves entries when it is out of memory. */
static void take_back_unsubmitted(struct io_uring_sq *queue)
{
	*queue->ktail = queue->sqe_head = queue->sqe_tail = *queue->khead;
}

static void submit(struct io_uring *ring)
{
	int submitted = io_uring_submit(ring);

	count(COUNT_RING_BATCHES);
	take_back_unsubmitted(&ring->sq);
	for (int left = submitted - (int)reap(ring); left > 0; left -= (int)reap(ring))
		io_uring_submit_and_wait(ring, 1);
}

bool ring_send(struct kthread *self, struct reply *replies)
{
	struct ring *io = self->ring;

	if (!io)
		return false;
	STORE(&io->flushing, true, seq_cst);
	bool is_allowed = !LOAD(&forbidden, seq_cst);

	if (is_allowed) {
		tls_use_blank();
		for (struct reply *reply = replies; reply; reply = reply->next) {
			prepare(io_uring_get_sqe(&io->ring), reply);
			if (!reply->next || !io_uring_sq_space_left(&io->ring))
				submit(&io->ring);
		}
	}
	STORE(&io->flushing, false, release);
	return is_allowed;
}
