#include "io/headroom.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "io/closing.h"
#include "io/fd/shared_table.h"
#include "io/poller.h"
#include "io/reopening.h"
#include "sched/node.h"
#include "sched/switch.h"

/* Between tries to open the poller, while calls of the program's prevent that. */
#define RETRY_SPAN (20 * MILLISECOND)

/* A program that hovers at its limit should not have the poller made anew each time. */
enum { ENOUGH_FREED = 64, SMALLEST_TABLE = 64 };
/* For pairs, for threads that open at the same moment, and for calls that make a file unseen. */
enum { SPARE = 8, UNSEEN_MARGIN = 64 };

static PER_ACTIVATION_BUSY struct {
	_Atomic bool changing; /* not a lock: its thread may park meanwhile, so the others yield */
	_Atomic int full_at;   /* the limit, when the poller was given up */
	_Atomic int freed;     /* since then */
	_Atomic int highest;
	_Atomic long claimed;
	_Atomic int free_near;	  /* where a free fd was last found */
	_Atomic int64_t retry_at; /* 0 unless the poller is overdue */
} headroom;

int descriptor_limit(void)
{
	struct rlimit limit = { 0, 0 };

	sys(SYS_getrlimit, RLIMIT_NOFILE, &limit);
	return (int)MIN(limit.rlim_cur, INT32_MAX);
}

static bool try_begin_change(void)
{
	/* Pairs with the release in end_change(), and with headroom_claim(). */
	return !EXCHANGE(&headroom.changing, true, seq_cst);
}

static void end_change(void)
{
	STORE(&headroom.changing, false, release);
}

static void begin_change(struct thread *self)
{
	while (!try_begin_change())
		thread_suspend(self, STEP_YIELD);
}

static bool is_free(int fd)
{
	return sys(SYS_fcntl, fd, F_GETFD) < 0;
}

/* Are that many fds in [first, end) free? The highest go last, so the search runs down. */
static bool has_free(int first, int end, int count)
{
	int fd = LOAD(&headroom.free_near, relaxed), found = 0;

	if (count >= ALL_FDS || count > end - first)
		return false;
	for (int left = end - first; left > 0 && found < count; left--, fd--) {
		if (fd < first || fd >= end)
			fd = end - 1;
		if (is_free(fd) && !found++)
			STORE(&headroom.free_near, fd, relaxed);
	}
	return found >= count;
}

static int fds_wanted(void)
{
	return (int)MIN(SPARE + LOAD(&headroom.claimed, seq_cst), ALL_FDS);
}

static void give_up_poller(void)
{
	poller_close();
	STORE(&headroom.full_at, descriptor_limit(), relaxed);
	STORE(&headroom.freed, 0, relaxed);
	/* A claim ends with its call, and no close follows. */
	STORE(&headroom.retry_at, fds_wanted() > SPARE ? clock_now() + RETRY_SPAN : 0, relaxed);
}

static void make_again(struct thread *self)
{
	if (kthread_self()->own_descriptors || !try_begin_change())
		return;
	if (!poller_is_open()) {
		int limit = descriptor_limit();
		int64_t began = clock_now();

		STORE(&headroom.full_at, limit, relaxed);
		STORE(&headroom.freed, 0, relaxed);
		bool is_overdue = has_free(0, limit, SPARE + (int)poll_set_count) &&
				  !(has_free(0, limit, fds_wanted() + (int)poll_set_count) &&
				    reopen_poller(self));
		int64_t now = clock_now();

		/* Tries take at most a tenth of the time. */
		STORE(&headroom.retry_at, is_overdue ? now + MAX(RETRY_SPAN, 9 * (now - began)) : 0,
		      relaxed);
	}
	end_change();
}

static bool retry_is_due(void)
{
	int64_t due = LOAD(&headroom.retry_at, relaxed);

	return due && clock_now() >= due;
}

/* Frees a hidden fd. The poller's descriptors may go to any fd from `lowest` on. */
static void clear(struct thread *self, int fd, int lowest)
{
	begin_change(self);
	struct hidden *owner = descriptor_peek(fd)->hidden;

	if (owner && hidden_move(owner, lowest))
		give_up_poller();
	end_change();
	if (!owner)
		closing_evict_orphan(self, fd);
}

void headroom_vacate(struct thread *self, int fd)
{
	if (descriptor_is_hidden(fd))
		clear(self, fd, 0);
}

void headroom_prepare_from(struct thread *self, int first)
{
	for (int fd; (fd = hidden_find(first, descriptor_limit())) >= 0 && !has_free(first, fd, 1);)
		clear(self, fd, 0);
}

bool headroom_reclaim(struct thread *self, int first, unsigned *misses)
{
	int fd = hidden_find(first, descriptor_limit());

	if (fd >= 0)
		clear(self, fd, fd + 1);
	/* An orphan may have been closed since the call failed. */
	return fd >= 0 || !(*misses)++;
}

/* Might the program have a file within `count` fds of `bound`? */
static bool may_be_near(int bound, int count)
{
	int first_size = hidden_first_table_size();

	return !first_size ||
	       MAX(LOAD(&headroom.highest, relaxed), first_size) >= bound - UNSEEN_MARGIN - count;
}

bool headroom_is_exhausted(void)
{
	int limit = descriptor_limit();

	return may_be_near(limit, 0) && !has_free(0, limit, 1);
}

bool headroom_is_ample(int count)
{
	int floor = LOAD(&hidden_floor, relaxed);

	return floor == INT32_MAX || !may_be_near(floor, count);
}

/* A call that is listed with an orphan waits for no orphan's calls, which may be waiting for it. */
static void keep_free(struct thread *self, bool on_orphan)
{
	if (likely(headroom_is_ample(fds_wanted())))
		return;
	int limit = descriptor_limit(), fd = hidden_find(0, limit);
	bool wants_all = fds_wanted() == ALL_FDS;

	/* Where there is room, the poller moves well ahead of the program, and not just in time. */
	if (fd >= 0 && fd < limit - UNSEEN_MARGIN && descriptor_peek(fd)->hidden && !wants_all) {
		clear(self, fd, fd + 1);
		fd = hidden_find(0, limit);
	}
	while (fd >= 0 && !has_free(0, fd, fds_wanted())) {
		bool stays = on_orphan && !descriptor_peek(fd)->hidden;

		if (!stays)
			clear(self, fd, wants_all ? limit : fd + 1);
		fd = hidden_find(stays ? fd + 1 : fd, limit);
	}
}

void headroom_claim(struct thread *self, int count, int own)
{
	/* Either make_again() sees the claim, or this waits for it and sees its descriptors. */
	FETCH(add, &headroom.claimed, count, seq_cst);
	while (unlikely(LOAD(&headroom.changing, seq_cst)))
		thread_suspend(self, STEP_YIELD);
	keep_free(self, descriptor_is_hidden(own));
}

bool headroom_restore_poller(struct thread *self)
{
	if (poller_is_open() || !retry_is_due())
		return false;
	make_again(self);
	keep_free(self, true);
	return poller_is_open();
}

void headroom_release(int count)
{
	FETCH(sub, &headroom.claimed, count, relaxed);
}

void headroom_note_use(struct thread *self, int fd)
{
	int highest = LOAD(&headroom.highest, relaxed);

	while (unlikely(fd > highest) && !CAS(&headroom.highest, &highest, fd))
		continue;
	if (unlikely(!poller_is_open())) {
		if (fd >= LOAD(&headroom.full_at, relaxed)) /* the limit has been raised */
			make_again(self);
		else if (LOAD(&headroom.freed, relaxed) > 0)
			FETCH(sub, &headroom.freed, 1, relaxed);
	}
	keep_free(self, false);
}

/* They took the lowest free fds, so any above the highest that is known follow it without a gap. */
void headroom_note_unseen(struct thread *self)
{
	if (kthread_self()->own_descriptors)
		return;
	int known = MAX(LOAD(&headroom.highest, relaxed), hidden_first_table_size() - 1);
	int last = known;

	while (!is_free(last + 1) && !descriptor_is_hidden(last + 1))
		last++;
	if (last > known)
		headroom_note_use(self, last);
	else
		keep_free(self, false);
}

void headroom_admit(struct thread *self, int fd)
{
	descriptor_renew(fd);
	headroom_note_use(self, fd);
}

void headroom_note_closed(struct thread *self, unsigned count)
{
	if (likely(poller_is_open()))
		return;
	int more = (int)MIN(count, ENOUGH_FREED);
	int freed = FETCH(add, &headroom.freed, more, relaxed) + more;

	if (freed < MIN(ENOUGH_FREED, LOAD(&headroom.full_at, relaxed) / 2) && !retry_is_due())
		return;
	make_again(self);
	keep_free(self, false);
}

long headroom_replace(struct thread *self, long (*call)(struct thread *self))
{
	if (likely(poller_is_open()))
		return call(self);
	begin_change(self);
	long result = call(self);

	end_change();
	return result;
}

long headroom_unshare(struct thread *self, struct lineage *table)
{
	begin_change(self); /* so that the copies are where the entries say */
	hidden_begin_copy();
	long result = sys_with(self->call, self->context.args);

	if (!result)
		table = shared_table_leave(table);
	hidden_end_copy();
	end_change();
	if (!result)
		shared_table_note_unshared();
	lineage_release(table);
	return result;
}

int headroom_table_size(void)
{
	int size = MAX(hidden_first_table_size(), SMALLEST_TABLE);

	/* Descriptors also arrive unseen, in messages, but then they take the lowest fds. */
	while (size <= LOAD(&headroom.highest, relaxed) ||
	       (!descriptor_is_hidden(size) && !is_free(size)))
		size *= 2;
	return size;
}
