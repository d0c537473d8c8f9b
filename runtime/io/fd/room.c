#include "io/fd/room.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "io/poller.h"
#include "io/pool.h"
#include "io/readiness.h"
#include "io/ring.h"
#include "sched/switch.h"

/* A program that hovers at its limit should not have the poller made anew each time. */
enum { ENOUGH_FREED = 64, SMALLEST_TABLE = 64, NEARBY = 32 };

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
	if (kthread_self()->own_descriptors || !lock_try(&room.lock))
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

void room_free(struct thread *self, int fd)
{
	lock_room(self);
	if (descriptor_is_hidden(fd) && take_locked(self, fd))
		sys(SYS_close, fd);
	unlock(&room.lock);
}

/* Moving would only fill another number that the call could have had. True if it is left open. */
static bool free_locked(struct thread *self, int fd)
{
	if (!descriptor_peek(fd)->hidden)
		return readiness_vacate_orphan(self, fd);
	give_up_locked(self);
	return false;
}

bool room_make(struct thread *self, int first, unsigned *misses)
{
	int limit = descriptor_limit();

	lock_room(self);
	int fd = hidden_find(first, limit);

	if (fd >= 0 && free_locked(self, fd))
		sys(SYS_close, fd);
	unlock(&room.lock);
	/* An orphan may have been closed since the call failed. */
	return fd >= 0 || !(*misses)++;
}

void room_note_use(int fd)
{
	int highest = LOAD(&room.highest, relaxed);

	while (unlikely(fd > highest) && !CAS(&room.highest, &highest, fd))
		continue;
}

/* The lowest number that the kernel passed over for the runtime's sake, or -1. An orphan may have
 * been closed since, so the nearest numbers are also tried one by one. */
static int find_passed_over(int first, int fd)
{
	int nearest = MAX(MAX(first, LOAD(&hidden_floor, relaxed)), fd - NEARBY);
	int hidden = hidden_find(first, fd);

	for (int lower = nearest; lower < (hidden < 0 ? fd : hidden); lower++)
		if (sys(SYS_fcntl, lower, F_GETFD) < 0)
			return lower;
	return hidden;
}

/* Moves the file at `fd` to the number `lower`. Returns where it is. */
static int renumber_locked(struct thread *self, int fd, int lower)
{
	bool close_on_exec = sys(SYS_fcntl, fd, F_GETFD) == FD_CLOEXEC;
	long moved;

	if (descriptor_is_hidden(lower) && take_locked(self, lower))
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
	if (unlikely(fd > LOAD(&hidden_floor, relaxed)) && !kthread_self()->own_descriptors) {
		lock_room(self);
		int lower = find_passed_over(first, fd);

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

long room_unshare(struct thread *self)
{
	lock_room(self); /* so that the copies are where the entries say */
	hidden_begin_copy();
	long result = sys_with(self->call, self->context.args);

	if (!result) {
		hidden_close_all();
		descriptors_all_shared();
		kthread_self()->own_descriptors = true;
	}
	hidden_end_copy();
	unlock(&room.lock);
	return result;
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
