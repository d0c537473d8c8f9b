/* readiness.h - threads that wait for a descriptor.
 * A wait belongs to the open file, not to its number. So a call is listed with its descriptor from
 * start to end, and closing the number moves the call to a hidden duplicate. */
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

/* All of it changes under the descriptor's lock. */
struct io_waiter {
	struct link link;
	struct thread *thread;
	struct descriptor *_Atomic descriptor;
	_Atomic int fd;
	uint32_t wanted; /* 0 unless it is waiting */
	_Atomic uint32_t fired;
	bool exclusive; /* an edge wakes only the first of these, which passes it on when it leaves
			 */
	bool busy;	/* it is using the number, which must not be closed meanwhile */
	bool moved;	/* since it was last armed, so the edges that it read mean nothing */
	_Atomic unsigned *closer; /* counts the busy waiters that a close is waiting for */
};

/* Lists the waiter, as busy. */
void readiness_join(struct io_waiter *w, struct thread *self, struct descriptor *d, int fd);
void readiness_leave(struct io_waiter *w);
void readiness_set_busy(struct io_waiter *w, bool busy);
/* Ends the busy state and asks for events. The waiter fires at once if there have been edges since
 * the counts in `edges` were read. Fails if the file cannot be watched. */
long readiness_arm(struct io_waiter *w, uint32_t events, const uint32_t edges[2]);
void readiness_announce_locked(struct descriptor *d, uint32_t events);
/* After a write: hands over to a reader at the other end, sooner than the poller could. */
void readiness_wake_peer(struct descriptor *d);
/* Those of `events` that the poller found in a round after `round`, unless anybody can have used
 * the file since. */
uint32_t readiness_reported_since(struct io_waiter *w, uint64_t round, uint32_t events);
/* From a coroutine, before the number is closed or replaced: moves the calls on it elsewhere. */
void readiness_vacate(struct thread *self, int fd);
/* Likewise for an orphan. False if its last waiter has closed it already. */
bool readiness_vacate_orphan(struct thread *self, int fd);

static inline void readiness_read_edges(struct descriptor *d, uint32_t edges[2])
{
	edges[READING] = LOAD(&d->edges[READING], acquire);
	edges[WRITING] = LOAD(&d->edges[WRITING], acquire);
}
