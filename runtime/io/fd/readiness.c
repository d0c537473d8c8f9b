#include "io/fd/readiness.h"

#include "io/fd/hidden.h"
#include "sched/wait.h"

enum { ALWAYS_REPORTED = EPOLLERR | EPOLLHUP };

/* Holds the calls that have no fd any more. */
static PER_ACTIVATION struct descriptor nowhere;

struct descriptor *readiness_lock(struct io_waiter *w)
{
	for (;;) {
		struct descriptor *d = LOAD(&w->descriptor, acquire);

		descriptor_lock(d);
		if (likely(LOAD(&w->descriptor, relaxed) == d))
			return d;
		descriptor_unlock(d);
	}
}

static void count_edge(struct descriptor *d, enum direction direction)
{
	/* Release pairs with readiness_read_edges(), and carries `disturbed` along. */
	STORE(&d->edges[direction], LOAD(&d->edges[direction], relaxed) + 1, release);
}

static inline void set_queued(struct descriptor *d, struct io_waiter *w, bool queued)
{
	if (queued && !w->queued)
		list_append(&d->queues[w->queue], &w->queue_link);
	else if (!queued && w->queued)
		list_remove(&d->queues[w->queue], &w->queue_link);
	w->queued = queued;
}

/* One that is not waiting makes way, so that no later event has to pass it. It queues again when it
 * is armed, and then sees the edges that it has missed. */
static inline bool is_waiting(struct descriptor *d, struct io_waiter *w)
{
	if (!w->wanted)
		set_queued(d, w, false);
	return w->wanted;
}

static inline void wake_queue(struct descriptor *d, enum wait_queue queue, uint32_t events,
			      void (*wake)(struct thread *))
{
	LIST_FOR_EACH(w, &d->queues[queue], struct io_waiter, queue_link) {
		if (!is_waiting(d, w) || !(w->wanted & events))
			continue;
		w->wanted = 0;
		STORE(&w->fired, events, release);
		wake(w->thread);
		if (queue != QUEUE_WATCHERS && events != EVERY_EVENT)
			return;
	}
}

static inline void announce_locked(struct descriptor *d, uint32_t events,
				   void (*wake)(struct thread *))
{
	ASSERT_LOCKED(&d->lock);
	if (events & READ_EVENTS) {
		count_edge(d, READING);
		wake_queue(d, QUEUE_READERS, events, wake);
	}
	if (events & (WRITE_EVENTS | ALWAYS_REPORTED)) {
		count_edge(d, WRITING);
		wake_queue(d, QUEUE_WRITERS, events, wake);
	}
	wake_queue(d, QUEUE_WATCHERS, events, wake);
}

void readiness_announce_locked(struct descriptor *d, uint32_t events)
{
	ASSERT_LOCKED(&d->lock);
	announce_locked(d, events, thread_wake_in_turn);
}

/* If the hint is stale, a reader only tries once more. */
void readiness_wake_peer(struct descriptor *d)
{
	struct descriptor *peer = LOAD(&d->peer, relaxed);

	if (!peer)
		return;
	descriptor_lock(peer);
	announce_locked(peer, EPOLLIN, thread_wake);
	descriptor_unlock(peer);
}

uint32_t readiness_reported_since(struct io_waiter *w, uint64_t round, uint32_t events)
{
	struct descriptor *d = readiness_lock(w);
	bool holds = d->reported_in - round - 1 < UINT32_MAX &&
		     kind_is_socket(LOAD(&d->kind, relaxed)) && descriptor_is_private(d);

	events = holds ? LOAD(&d->reported, relaxed) & (events | ALWAYS_REPORTED) : 0;
	STORE(&d->reported, 0, relaxed); /* the caller may now take what there was */
	descriptor_unlock(d);
	return events;
}

static inline void enlist(struct descriptor *d, struct io_waiter *w)
{
	descriptor_lock(d);
	list_append(&d->waiters, &w->link);
	set_queued(d, w, w->queue != QUEUE_WATCHERS);
	STORE(&d->reported, 0, relaxed);
	descriptor_unlock(d);
}

void readiness_join(struct io_waiter *w, struct thread *self, struct descriptor *d, int fd,
		    enum wait_queue queue)
{
	*w = (struct io_waiter){ .thread = self, .descriptor = d, .fd = fd, .queue = queue };
	enlist(d, w);
}

void readiness_join_blocking(struct io_waiter *w, struct thread *self, struct descriptor *d, int fd,
			     long *argument)
{
	*w = (struct io_waiter){ .thread = self,
				 .descriptor = d,
				 .fd = fd,
				 .argument = argument,
				 .state = WAITER_BLOCKING,
				 .queue = QUEUE_WATCHERS };
	enlist(d, w);
}

static void set_state_locked(struct io_waiter *w, enum waiter_state state)
{
	ASSERT_LOCKED(&LOAD(&w->descriptor, relaxed)->lock);
	STORE(&w->state, state, relaxed);
	w->changes++;
}

void readiness_set_busy(struct io_waiter *w, bool busy)
{
	struct descriptor *d = readiness_lock(w);

	w->wanted = 0;
	w->argument = NULL;
	set_state_locked(w, busy ? WAITER_BUSY : WAITER_BLOCKING);
	descriptor_unlock(d);
}

void readiness_block(struct io_waiter *w, long *argument)
{
	struct descriptor *d = readiness_lock(w);

	set_queued(d, w, false);
	w->argument = argument;
	*argument = LOAD(&w->fd, relaxed);
	set_state_locked(w, WAITER_BLOCKING);
	descriptor_unlock(d);
}

bool readiness_has_successor(struct io_waiter *w)
{
	struct descriptor *d = readiness_lock(w);
	bool found = false;

	LIST_FOR_EACH(other, &d->queues[w->queue], struct io_waiter, queue_link)
		if ((found = other != w && is_waiting(d, other)))
			break;
	found = found && d->watched;
	descriptor_unlock(d);
	return found;
}

void readiness_leave(struct io_waiter *w)
{
	struct descriptor *d = readiness_lock(w);

	list_remove(&d->waiters, &w->link);
	set_queued(d, w, false);
	/* The edge that woke this one may have brought enough for the next. */
	if (w->queue != QUEUE_WATCHERS && d->queues[w->queue].first && !w->left_nothing) {
		count_edge(d, (enum direction)w->queue);
		wake_queue(d, w->queue, w->queue == QUEUE_READERS ? EPOLLIN : EPOLLOUT,
			   thread_wake_in_turn);
	}
	if (unlikely(descriptor_is_orphan(d)) && !d->waiters.first)
		hidden_close_locked(d, LOAD(&w->fd, relaxed));
	descriptor_unlock(d);
}

void readiness_arm_locked(struct io_waiter *w, uint32_t events, const uint32_t edges[2])
{
	ASSERT_LOCKED(&LOAD(&w->descriptor, relaxed)->lock);
	struct descriptor *d = LOAD(&w->descriptor, relaxed);
	bool missed =
		w->moved ||
		(events & WRITE_EVENTS && LOAD(&d->edges[WRITING], relaxed) != edges[WRITING]) ||
		(events != (events & WRITE_EVENTS) &&
		 LOAD(&d->edges[READING], relaxed) != edges[READING]);

	set_state_locked(w, WAITER_ARMED);
	set_queued(d, w, true);
	w->moved = false;
	w->wanted = missed ? 0 : events | ALWAYS_REPORTED;
	STORE(&w->fired, missed ? EVERY_EVENT : 0, relaxed);
}

void readiness_move_locked(struct io_waiter *w, struct descriptor *to, int fd)
{
	ASSERT_LOCKED(&LOAD(&w->descriptor, relaxed)->lock);
	struct descriptor *from = LOAD(&w->descriptor, relaxed);
	bool queued = w->queued;

	set_queued(from, w, false);
	list_remove(&from->waiters, &w->link);
	list_append(&to->waiters, &w->link);
	set_queued(to, w, queued);
	w->moved = true;
	w->awaited = false;
	STORE(&w->fd, fd, relaxed);
	if (w->argument)
		STORE((_Atomic long *)w->argument, fd, relaxed);
	STORE(&w->descriptor, to, release);
}

void readiness_detach_locked(struct io_waiter *w)
{
	ASSERT_LOCKED(&LOAD(&w->descriptor, relaxed)->lock);
	lock_nested(&nowhere.lock);
	STORE(&w->evicted, true, relaxed);
	readiness_move_locked(w, &nowhere, -1);
	unlock(&nowhere.lock);
}

void readiness_detach_all_locked(struct descriptor *d)
{
	ASSERT_LOCKED(&d->lock);
	readiness_announce_locked(d, EVERY_EVENT);
	LIST_FOR_EACH(w, &d->waiters, struct io_waiter, link)
		readiness_detach_locked(w);
}
