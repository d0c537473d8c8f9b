#include "io/headroom.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "io/closing.h"
#include "io/fd/shared_table.h"
#include "io/poller.h"
#include "sched/kernel/kthread.h"
#include "sched/switch.h"

/* A program that hovers at its limit should not have the poller made anew each time. */
enum { ENOUGH_FREED = 64, SMALLEST_TABLE = 64 };
/* For pairs, for threads that open at the same moment, and for calls that make a file unseen. */
enum { SPARE = 8, POLLER_NUMBERS = 1, UNSEEN_MARGIN = 64 };

static PER_ACTIVATION struct {
	struct lock lock;    /* its holder may suspend, so the others yield */
	_Atomic int full_at; /* the limit, when the poller was given up */
	_Atomic int freed;   /* since then */
	_Atomic int highest;
	_Atomic int claimed;
	_Atomic int free_near; /* where a free number was last found */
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

static bool is_free(int fd)
{
	return sys(SYS_fcntl, fd, F_GETFD) < 0;
}

/* Are that many numbers in [first, end) free? The highest go last, so the search runs down. */
static bool has_free(int first, int end, int count)
{
	int fd = LOAD(&room.free_near, relaxed), found = 0;

	for (int left = end - first; left > 0 && found < count; left--, fd--) {
		if (fd < first || fd >= end)
			fd = end - 1;
		if (is_free(fd) && !found++)
			STORE(&room.free_near, fd, relaxed);
	}
	return found >= count;
}

static int numbers_wanted(void)
{
	return SPARE + LOAD(&room.claimed, seq_cst);
}

static void give_up_locked(void)
{
	poller_close();
	STORE(&room.full_at, descriptor_limit(), relaxed);
	STORE(&room.freed, 0, relaxed);
}

static void make_again(void)
{
	if (kthread_self()->own_descriptors || !lock_try(&room.lock))
		return;
	if (!poller_is_open()) {
		int limit = descriptor_limit();

		STORE(&room.full_at, limit, relaxed);
		STORE(&room.freed, 0, relaxed);
		if (has_free(0, limit, numbers_wanted() + POLLER_NUMBERS))
			poller_open();
	}
	unlock(&room.lock);
}

/* Frees a hidden number. The poller's descriptors may go to any number from `lowest` on. */
static void clear(struct thread *self, int fd, int lowest)
{
	lock_room(self);
	struct hidden *owner = descriptor_peek(fd)->hidden;

	if (owner && hidden_move(owner, lowest))
		give_up_locked();
	unlock(&room.lock);
	if (!owner)
		closing_evict_orphan(self, fd);
}

void room_free(struct thread *self, int fd)
{
	if (descriptor_is_hidden(fd))
		clear(self, fd, 0);
}

void room_prepare_from(struct thread *self, int first)
{
	for (int fd; (fd = hidden_find(first, descriptor_limit())) >= 0 && !has_free(first, fd, 1);)
		clear(self, fd, 0);
}

bool room_make(struct thread *self, int first, unsigned *misses)
{
	int fd = hidden_find(first, descriptor_limit());

	if (fd >= 0)
		clear(self, fd, fd + 1);
	/* An orphan may have been closed since the call failed. */
	return fd >= 0 || !(*misses)++;
}

/* Might the program have a file within `count` numbers of `bound`? */
static bool may_be_near(int bound, int count)
{
	int first_size = hidden_first_table_size();

	return !first_size ||
	       MAX(LOAD(&room.highest, relaxed), first_size) >= bound - UNSEEN_MARGIN - count;
}

bool room_is_exhausted(void)
{
	int limit = descriptor_limit();

	return may_be_near(limit, 0) && !has_free(0, limit, 1);
}

bool room_is_ample(int count)
{
	int floor = LOAD(&hidden_floor, relaxed);

	return floor == INT32_MAX || !may_be_near(floor, count);
}

/* A call that is listed with an orphan waits for no orphan's calls, which may be waiting for it. */
static void keep_free(struct thread *self, bool on_orphan)
{
	if (likely(room_is_ample(numbers_wanted())))
		return;
	int limit = descriptor_limit(), fd = hidden_find(0, limit);

	while (fd >= 0 && !has_free(0, fd, numbers_wanted())) {
		bool stays = on_orphan && !descriptor_peek(fd)->hidden;

		if (!stays)
			clear(self, fd, fd + 1);
		fd = hidden_find(stays ? fd + 1 : fd, limit);
	}
}

void room_claim(struct thread *self, int count, int own)
{
	/* Either make_again() sees the claim, or this waits for it and sees its descriptors. */
	FETCH(add, &room.claimed, count, seq_cst);
	lock_room(self);
	unlock(&room.lock);
	keep_free(self, descriptor_is_hidden(own));
}

void room_release(int count)
{
	FETCH(sub, &room.claimed, count, relaxed);
}

void room_note_use(struct thread *self, int fd)
{
	int highest = LOAD(&room.highest, relaxed);

	while (unlikely(fd > highest) && !CAS(&room.highest, &highest, fd))
		continue;
	if (unlikely(!poller_is_open())) {
		if (fd >= LOAD(&room.full_at, relaxed)) /* the limit has been raised */
			make_again();
		else if (LOAD(&room.freed, relaxed) > 0)
			FETCH(sub, &room.freed, 1, relaxed);
	}
	keep_free(self, false);
}

void room_admit(struct thread *self, int fd)
{
	descriptor_renew(fd);
	room_note_use(self, fd);
}

void room_note_closed(struct thread *self, unsigned count)
{
	if (likely(poller_is_open()))
		return;
	int more = (int)MIN(count, ENOUGH_FREED);
	int freed = FETCH(add, &room.freed, more, relaxed) + more;

	if (freed < MIN(ENOUGH_FREED, LOAD(&room.full_at, relaxed) / 2))
		return;
	make_again();
	keep_free(self, false);
}

long room_replace(struct thread *self, long (*call)(struct thread *self))
{
	if (likely(poller_is_open()))
		return call(self);
	lock_room(self);
	long result = call(self);

	unlock(&room.lock);
	return result;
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
	if (!result)
		shared_table_note_unshared();
	return result;
}

int room_table_size(void)
{
	int size = MAX(hidden_first_table_size(), SMALLEST_TABLE);

	/* Descriptors also arrive unseen, in messages, but then they take the lowest numbers. */
	while (size <= LOAD(&room.highest, relaxed) ||
	       (!descriptor_is_hidden(size) && !is_free(size)))
		size *= 2;
	return size;
}
