#include "io/readiness.h"

#include "io/fd/hidden.h"
#include "io/poller.h"
#include "sched/wait.h"

enum { ALWAYS_REPORTED = EPOLLERR | EPOLLHUP };

/* Holds the calls for whose file there was no number left. They fail with EBADF. */
static PER_ACTIVATION struct descriptor nowhere;

static struct descriptor *lock_descriptor_of(struct io_waiter *w)
{
	for (;;) {
		struct descriptor *d = LOAD(&w->descriptor, acquire);

		lock(&d->lock);
		if (likely(LOAD(&w->descriptor, relaxed) == d))
			return d;
		unlock(&d->lock);
	}
}

static void count_edge(struct descriptor *d, enum direction direction)
{
	/* Release pairs with readiness_read_edges(), and carries `disturbed` along. */
	STORE(&d->edges[direction], LOAD(&d->edges[direction], relaxed) + 1, release);
}

static inline void announce_locked(struct descriptor *d, uint32_t events,
				   void (*wake)(struct thread *))
{
	bool exclusive_woken = false;

	if (events & READ_EVENTS)
		count_edge(d, READING);
	if (events & (WRITE_EVENTS | ALWAYS_REPORTED))
		count_edge(d, WRITING);
	LIST_FOR_EACH(w, &d->waiters, struct io_waiter, link) {
		if (!(w->wanted & events) || (w->exclusive && exclusive_woken))
			continue;
		exclusive_woken |= w->exclusive && events != EVERY_EVENT;
		w->wanted = 0;
		STORE(&w->fired, events, release);
		wake(w->thread);
	}
}

void readiness_announce_locked(struct descriptor *d, uint32_t events)
{
	announce_locked(d, events, thread_wake_in_turn);
}

/* If the hint is stale, a reader only tries once more. */
void readiness_wake_peer(struct descriptor *d)
{
	struct descriptor *peer = LOAD(&d->peer, relaxed);

	if (!peer)
		return;
	lock(&peer->lock);
	announce_locked(peer, EPOLLIN, thread_wake);
	unlock(&peer->lock);
}

uint32_t readiness_reported_since(struct io_waiter *w, uint64_t round, uint32_t events)
{
	struct descriptor *d = lock_descriptor_of(w);
	bool holds = d->reported_in > round && kind_is_socket(LOAD(&d->kind, relaxed)) &&
		     descriptor_is_private(d);

	events = holds ? d->reported & (events | ALWAYS_REPORTED) : 0;
	d->reported = 0; /* the caller may now take what there was */
	unlock(&d->lock);
	return events;
}

void readiness_join(struct io_waiter *w, struct thread *self, struct descriptor *d, int fd)
{
	*w = (struct io_waiter){ .thread = self, .descriptor = d, .fd = fd, .busy = true };
	lock(&d->lock);
	list_append(&d->waiters, &w->link);
	d->reported = 0;
	unlock(&d->lock);
}

static void end_busy_locked(struct io_waiter *w)
{
	w->busy = false;
	if (unlikely(w->closer)) {
		FETCH(sub, w->closer, 1, release);
		w->closer = NULL;
	}
}

void readiness_set_busy(struct io_waiter *w, bool busy)
{
	struct descriptor *d = lock_descriptor_of(w);

	w->wanted = 0;
	if (busy)
		w->busy = true;
	else
		end_busy_locked(w);
	unlock(&d->lock);
}

static bool has_exclusive_waiter(struct descriptor *d)
{
	LIST_FOR_EACH(w, &d->waiters, struct io_waiter, link)
		if (w->exclusive)
			return true;
	return false;
}

static bool is_orphan(struct descriptor *d)
{
	return LOAD(&d->kind, relaxed) == KIND_HIDDEN && !d->hidden;
}

void readiness_leave(struct io_waiter *w)
{
	struct descriptor *d = lock_descriptor_of(w);

	end_busy_locked(w);
	list_remove(&d->waiters, &w->link);
	/* The edge that woke this one may have brought enough for the next. */
	if (w->exclusive && has_exclusive_waiter(d))
		readiness_announce_locked(d, EPOLLIN);
	if (unlikely(is_orphan(d)) && !d->waiters.first)
		hidden_close_locked(d, LOAD(&w->fd, relaxed));
	unlock(&d->lock);
}

long readiness_arm(struct io_waiter *w, uint32_t events, const uint32_t edges[2])
{
	struct descriptor *d = lock_descriptor_of(w);
	long result = poller_watch_locked(d, LOAD(&w->fd, relaxed), events);
	bool missed =
		w->moved ||
		(events & WRITE_EVENTS && LOAD(&d->edges[WRITING], relaxed) != edges[WRITING]) ||
		(events != (events & WRITE_EVENTS) &&
		 LOAD(&d->edges[READING], relaxed) != edges[READING]);

	end_busy_locked(w);
	w->moved = false;
	w->wanted = missed ? 0 : events | ALWAYS_REPORTED;
	STORE(&w->fired, missed ? EVERY_EVENT : 0, relaxed);
	unlock(&d->lock);
	return result;
}

/* Lock order: the program's descriptor, then the hidden one. */
static void move_waiters_locked(struct descriptor *d, int fd, _Atomic unsigned *busy)
{
	long copy = hidden_duplicate(fd, NULL);
	struct descriptor *refuge = copy < 0 ? &nowhere : descriptor_peek((int)copy);

	lock(&refuge->lock);
	LIST_FOR_EACH(w, &d->waiters, struct io_waiter, link) {
		list_remove(&d->waiters, &w->link);
		list_append(&refuge->waiters, &w->link);
		STORE(&w->fd, (int)MAX(copy, -1), relaxed);
		STORE(&w->descriptor, refuge, release);
		w->moved = true;
		if (w->busy && !w->closer) {
			w->closer = busy;
			FETCH(add, busy, 1, relaxed);
		}
	}
	/* They sleep on, as in the kernel, where a close does not wake a poll. */
	if (copy < 0 || poller_watch_locked(refuge, (int)copy, d->watched))
		readiness_announce_locked(refuge, EVERY_EVENT);
	unlock(&refuge->lock);
}

static bool vacate(struct thread *self, int fd, bool orphan)
{
	struct descriptor *d = descriptor_peek(fd);
	_Atomic unsigned busy = 0;

	if (!d)
		return false;
	lock(&d->lock);
	bool found = orphan ? is_orphan(d) : LOAD(&d->kind, relaxed) != KIND_HIDDEN;

	if (found && d->waiters.first)
		move_waiters_locked(d, fd, &busy);
	if (found)
		descriptor_reset_locked(d);
	unlock(&d->lock);
	while (LOAD(&busy, acquire))
		thread_suspend(self, STEP_YIELD);
	return found;
}

void readiness_vacate(struct thread *self, int fd)
{
	vacate(self, fd, false);
}

bool readiness_vacate_orphan(struct thread *self, int fd)
{
	return vacate(self, fd, true);
}
