/* readiness.h - threads that wait for a descriptor.
 * A wait belongs to the open file, not to its fd. So a call is listed with its descriptor from
 * start to end, and io/closing.h sees to it when the fd is closed. */
#pragma once

#include <sys/epoll.h>

#include "io/fd/descriptor.h"
#include "sched/thread.h"

enum {
	DISTURBING_EVENTS = EPOLLPRI | EPOLLRDHUP | EPOLLERR | EPOLLHUP,
	READ_EVENTS = EPOLLIN | EPOLLRDNORM | EPOLLRDBAND | DISTURBING_EVENTS,
	WRITE_EVENTS = EPOLLOUT | EPOLLWRNORM | EPOLLWRBAND,
	EVERY_EVENT = READ_EVENTS | WRITE_EVENTS,
};

enum waiter_state {
	WAITER_BUSY,	 /* it is using the fd, which must not be closed meanwhile */
	WAITER_ARMED,	 /* it reads `fd` again before it next uses the fd */
	WAITER_BLOCKING, /* in a call that may block, or about to be; or its partner is armed */
};

/* All of it changes under the descriptor's lock. */
struct io_waiter {
	struct link link, queue_link;
	struct thread *thread;
	struct descriptor *_Atomic descriptor;
	struct io_waiter *partner; /* the other file of a call that has two */
	_Atomic int fd;		   /* -1 once it is detached */
	long *argument;		   /* where a blocking call has a copy of `fd` */
	uint32_t wanted;	   /* 0 unless it is waiting */
	_Atomic uint32_t fired;
	uint32_t changes; /* of state */
	_Atomic uint8_t state;
	uint8_t queue;
	bool queued;	   /* it is, at least while it waits for the poller */
	bool left_nothing; /* for the next in its queue, who therefore sleeps on */
	bool in_own_poll;  /* which cannot be made again once the fd is closed, so it is detached */
	bool moved;	   /* since it was last armed, so the edges that it read mean nothing */
	bool awaited;	   /* by a close of its fd */
	_Atomic bool evicted; /* it must not park again, but make its blocking call */
};

/* Lists the waiter, as busy. */
void readiness_join(struct io_waiter *w, struct thread *self, struct descriptor *d, int fd,
		    enum wait_queue queue);
/* Lists the waiter as readiness_block() would leave it. `argument` may be NULL. */
void readiness_join_blocking(struct io_waiter *w, struct thread *self, struct descriptor *d, int fd,
			     long *argument);
void readiness_leave(struct io_waiter *w);
/* Would its leaving wake another? */
bool readiness_has_successor(struct io_waiter *w);
/* Locks the descriptor that the waiter is listed with. */
struct descriptor *readiness_lock(struct io_waiter *w);
/* If not busy, it is blocking. */
void readiness_set_busy(struct io_waiter *w, bool busy);
/* Enters the blocking state. Until it is busy again, `argument` follows the waiter's fd, so a
 * call that is restarted cannot reach the fd's next file. */
void readiness_block(struct io_waiter *w, long *argument);
/* Ends the busy state and asks for events. The waiter fires at once if there have been edges since
 * the counts in `edges` were read. */
void readiness_arm_locked(struct io_waiter *w, uint32_t events, const uint32_t edges[2]);
void readiness_announce_locked(struct descriptor *d, uint32_t events);
/* After a write: hands over to a reader at the other end, sooner than the poller could. */
void readiness_wake_peer(struct descriptor *d);
/* Those of `events` that the poller found in a round after `round`, unless anybody can have used
 * the file since. */
uint32_t readiness_reported_since(struct io_waiter *w, uint64_t round, uint32_t events);
/* Lists the waiter with another descriptor. Both are locked. */
void readiness_move_locked(struct io_waiter *w, struct descriptor *to, int fd);
/* Takes the fd from the waiter, whose further calls then fail with EBADF. */
void readiness_detach_locked(struct io_waiter *w);
/* The file was closed unseen, and its calls must not go on with the fd's next file. */
void readiness_detach_all_locked(struct descriptor *d);

static inline bool readiness_is_evicted(const struct io_waiter *w)
{
	return unlikely(LOAD(&w->evicted, relaxed)) ||
	       (unlikely(w->partner) && LOAD(&w->partner->evicted, relaxed));
}

/* A hint. */
static inline bool readiness_is_alone(struct io_waiter *w)
{
	return LOAD(&w->descriptor, relaxed)->waiters.first == &w->link && !w->link.next;
}

/* A hint. */
static inline bool readiness_shares_queue(struct io_waiter *w)
{
	const struct link *first = LOAD(&w->descriptor, relaxed)->queues[w->queue].first;

	return w->queue != QUEUE_WATCHERS && first &&
	       (first != &w->queue_link || w->queue_link.next);
}

static inline void readiness_read_edges(struct descriptor *d, uint32_t edges[2])
{
	edges[READING] = LOAD(&d->edges[READING], acquire);
	edges[WRITING] = LOAD(&d->edges[WRITING], acquire);
}
