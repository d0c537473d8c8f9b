#include "io/room.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "io/poller.h"
#include "io/pool.h"
#include "io/readiness.h"
#include "io/ring.h"
#include "sched/switch.h"

/* A program that hovers at its limit should not have the poller made anew each time. */
enum { ENOUGH_FREED = 64, SMALLEST_TABLE = 64 };

static PER_ACTIVATION struct {
	struct lock lock; /* its holder may suspend, so the others yield */
	_Atomic bool given_up;
	_Atomic int full_at; /* the limit, when it was given up */
	_Atomic int freed;   /* since then */
	_Atomic int highest;
} room;

int descriptor_limit(void)
{
	struct rlimit limit = { 0, 0 };

	sys(SYS_getrlimit, RLIMIT_NOFILE, &limit);
	return (int)MIN(limit.rlim_cur, INT32_MAX);
}

static void lock_room(struct thread *self)
{
	while (!lock_try(&room.lock))
		thread_suspend(self, STEP_YIELD);
}

static void give_up_locked(struct thread *self)
{
	ring_close(self);
	poller_close();
	STORE(&room.full_at, descriptor_limit(), relaxed);
	STORE(&room.freed, 0, relaxed);
	STORE(&room.given_up, true, relaxed);
}

static void open_ring(void)
{
	ring_open();
}

static void make_again(struct thread *self)
{
	if (!lock_try(&room.lock))
		return;
	if (LOAD(&room.given_up, relaxed) && poller_open()) {
		give_up_locked(self);
	} else if (EXCHANGE(&room.given_up, false, relaxed)) {
		poller_resume();
		if (ring_is_open())
			pool_run(self, open_ring);
	}
	unlock(&room.lock);
}

/* True if the number is left open, and false if it is free. */
static bool take_locked(struct thread *self, int fd)
{
	struct hidden *owner = descriptor_peek(fd)->hidden;

	if (!owner)
		return readiness_vacate_orphan(self, fd);
	if (!hidden_move(owner))
		return true;
	give_up_locked(self);
	return false;
}

void room_take(struct thread *self, int fd)
{
	lock_room(self);
	if (descriptor_is_hidden(fd))
		take_locked(self, fd);
	unlock(&room.lock);
}

bool room_make(struct thread *self)
{
	int limit = descriptor_limit();

	lock_room(self);
	int fd = hidden_find(0, limit);

	if (fd >= 0 && !LOAD(&room.given_up, relaxed))
		give_up_locked(self);
	else if (fd >= 0 && readiness_vacate_orphan(self, fd))
		sys(SYS_close, fd);
	unlock(&room.lock);
	return fd >= 0;
}

void room_note_use(int fd)
{
	int highest = LOAD(&room.highest, relaxed);

	while (unlikely(fd > highest) && !CAS(&room.highest, &highest, fd))
		continue;
}

/* Moves the file at `fd` to the hidden number `lower`. Returns where it is. */
static int renumber_locked(struct thread *self, int fd, int lower)
{
	bool close_on_exec = sys(SYS_fcntl, fd, F_GETFD) == FD_CLOEXEC;
	long moved;

	if (take_locked(self, lower))
		moved = sys(SYS_dup3, fd, lower, close_on_exec ? O_CLOEXEC : 0);
	else /* another thread may be quicker */
		moved = sys(SYS_fcntl, fd, close_on_exec ? F_DUPFD_CLOEXEC : F_DUPFD, lower);
	if (moved < 0)
		return fd;
	sys(SYS_close, fd);
	return (int)moved;
}

int room_settle(struct thread *self, int fd, int first)
{
	if (unlikely(fd > LOAD(&hidden_floor, relaxed)) && hidden_find(first, fd) >= 0) {
		lock_room(self);
		int lower = hidden_find(first, fd);

		if (lower >= 0)
			fd = renumber_locked(self, fd, lower);
		unlock(&room.lock);
	}
	room_note_use(fd);
	if (unlikely(LOAD(&room.given_up, relaxed))) {
		if (fd >= LOAD(&room.full_at, relaxed)) /* the limit has been raised */
			make_again(self);
		else if (LOAD(&room.freed, relaxed) > 0)
			FETCH(sub, &room.freed, 1, relaxed);
	}
	return fd;
}

void room_note_closed(struct thread *self, unsigned count)
{
	if (likely(!LOAD(&room.given_up, relaxed)))
		return;
	int more = (int)MIN(count, ENOUGH_FREED);
	int freed = FETCH(add, &room.freed, more, relaxed) + more;

	if (freed >= MIN(ENOUGH_FREED, LOAD(&room.full_at, relaxed) / 2))
		make_again(self);
}

int room_table_size(void)
{
	int size = MAX(hidden_first_table_size(), SMALLEST_TABLE);

	/* Descriptors also arrive unseen, in messages, but then they take the lowest numbers. */
	while (size <= LOAD(&room.highest, relaxed) ||
	       (!descriptor_is_hidden(size) && sys(SYS_fcntl, size, F_GETFD) >= 0))
		size *= 2;
	return size;
}
