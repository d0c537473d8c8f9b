#include "io/fd/hidden.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "base/sys.h"
#include "base/text.h"
#include "sched/base/kthread.h"
#include "sched/poll_set.h"

/* The kernel's table is as long as the highest fd in it, and fork copies it. So hidden fds begin
 * just above the usual limit, and move up ahead of the program. */
enum { FIRST_FLOOR = 1 << 10, RESERVED = 15 + MOST_POLL_SETS };

static PER_ACTIVATION struct rlimit program_limit;
static PER_ACTIVATION uint64_t first_table_size;
static PER_ACTIVATION_BUSY LOCK(hidden_floor) floor_lock;
PER_ACTIVATION _Atomic int hidden_floor;
static PER_ACTIVATION struct kthread *_Atomic hidden_passer;
static PER_ACTIVATION _Atomic int
	ceiling; /* none has been higher; changes under the floor's lock */

/* Each side counts itself in and then looks at the other; a change gives way. */
static PER_ACTIVATION _Atomic unsigned changes, copies;

static void begin_change(void)
{
	for (unsigned attempts = 0;;) {
		FETCH(add, &changes, 1, seq_cst);
		if (likely(!LOAD(&copies, seq_cst)))
			return;
		FETCH(sub, &changes, 1, relaxed);
		while (LOAD(&copies, relaxed))
			backoff(&attempts);
	}
}

static void end_change(void)
{
	FETCH(sub, &changes, 1, release);
}

void hidden_begin_copy(void)
{
	FETCH(add, &copies, 1, seq_cst);
	for (unsigned attempts = 0; LOAD(&changes, seq_cst);)
		backoff(&attempts);
}

void hidden_end_copy(void)
{
	FETCH(sub, &copies, 1, release);
}

static void read_table_size(const char *line, void *size)
{
	const char *digits = text_after(line, "FDSize:\t");

	if (digits)
		text_number(&digits, 10, size);
}

int hidden_first_table_size(void)
{
	return (int)first_table_size;
}

void hidden_begin_setup(void)
{
	text_read_lines("/proc/self/status", read_table_size, &first_table_size);
	STORE(&hidden_floor, INT32_MAX, relaxed);
	sys(SYS_getrlimit, RLIMIT_NOFILE, &program_limit);

	struct rlimit raised = program_limit;

	raised.rlim_cur = MIN(raised.rlim_cur + RESERVED, raised.rlim_max);
	sys(SYS_prlimit64, 0, RLIMIT_NOFILE, &raised);
}

void hidden_end_setup(void)
{
	sys(SYS_prlimit64, 0, RLIMIT_NOFILE, &program_limit);
}

static long duplicate_high(int fd, int lowest)
{
	struct rlimit limit = { 0, 0 };
	long copy = -EMFILE;

	sys(SYS_getrlimit, RLIMIT_NOFILE, &limit);
	long beyond_program = MAX(FIRST_FLOOR, 2 * MAX(fd, (long)first_table_size)) + RESERVED;
	long top =
		(long)MIN(limit.rlim_cur, (rlim_t)MAX(beyond_program, LOAD(&ceiling, relaxed) + 1));

	for (long depth = 1, from = top; copy == -EMFILE && from > lowest; depth *= 2) {
		from = MAX(top - depth, lowest);
		copy = sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, from);
	}
	return copy;
}

static long duplicate_and_hide(int fd, struct hidden *owner, int lowest)
{
	long copy = duplicate_high(fd, lowest);

	if (copy < 0)
		return copy;
	struct descriptor *d = descriptor_at((int)copy);

	if (!d) {
		sys(SYS_close, copy);
		return -ENOMEM;
	}
	wakes_defer();
	lock_nested(&d->lock); /* a close holds that of `fd` */
	descriptor_reset_locked(d);
	d->hidden = owner;
	STORE(&d->kind, KIND_HIDDEN, relaxed);
	descriptor_unlock(d);
	lock(&floor_lock);
	if (copy < LOAD(&hidden_floor, relaxed))
		STORE(&hidden_floor, (int)copy, relaxed);
	STORE(&ceiling, MAX(LOAD(&ceiling, relaxed), (int)copy), relaxed);
	unlock(&floor_lock);
	if (owner)
		STORE(&owner->fd, (int)copy, seq_cst);
	return copy;
}

long hidden_duplicate(int fd, struct hidden *owner, int lowest)
{
	begin_change();
	long copy = duplicate_and_hide(fd, owner, lowest);

	end_change();
	return copy;
}

long hidden_create_epoll(struct hidden *owner)
{
	begin_change();
	long fd = sys(SYS_epoll_create1, EPOLL_CLOEXEC);
	long copy = fd < 0 ? fd : duplicate_and_hide((int)fd, owner, 0);

	if (fd >= 0)
		sys(SYS_close, fd);
	end_change();
	return copy;
}

void hidden_begin_passing(void)
{
	lock(&floor_lock);
	STORE(&hidden_passer, kthread_self(), seq_cst);
	STORE(&hidden_floor, 0, seq_cst);
	unlock(&floor_lock);
}

void hidden_end_passing(void)
{
	STORE(&hidden_passer, NULL, release);
	hidden_find(0, 0); /* which sets the floor again */
}

OUT_OF_LINE bool hidden_ask(int fd)
{
	struct kthread *passer;

	for (unsigned attempts = 0;
	     (passer = LOAD(&hidden_passer, acquire)) && passer != kthread_self();)
		backoff(&attempts);
	return hidden_look_up(fd);
}

/* Waits until nobody can still have the fd that the owner had. */
static struct descriptor *drain_and_lock(struct hidden *owner, int old)
{
	struct descriptor *d = descriptor_peek(old);

	STORE(&owner->draining, true, seq_cst);
	for (unsigned attempts = 0; LOAD(&owner->users, seq_cst); backoff(&attempts))
		poll_sets_ring();
	STORE(&owner->draining, false, relaxed);
	descriptor_lock(d);
	return d;
}

long hidden_move(struct hidden *owner, int lowest)
{
	int old = LOAD(&owner->fd, relaxed);
	long copy = hidden_duplicate(old, owner, lowest);

	if (copy < 0)
		return copy;
	struct descriptor *d = drain_and_lock(owner, old);

	hidden_close_locked(d, old);
	descriptor_unlock(d);
	return 0;
}

/* The entry is reset first, since the kernel may hand the fd out as soon as it is closed. */
OUT_OF_LINE void hidden_close_locked(struct descriptor *d, int fd)
{
	ASSERT_LOCKED(&d->lock);
	begin_change();
	STORE(&d->closing, true, relaxed);
	/* Pairs with the acquire of `kind` in hidden_look_up(). */
	atomic_thread_fence(memory_order_release);
	descriptor_reset_locked(d);
	sys(SYS_close, fd);
	STORE(&d->closing, false, release);
	end_change();
}

OUT_OF_LINE bool hidden_look_up(int fd)
{
	struct descriptor *d = descriptor_peek_shared(fd);

	if (!d || LOAD(&d->kind, acquire) == KIND_HIDDEN)
		return d;
	for (unsigned attempts = 0; LOAD(&d->closing, acquire);)
		backoff(&attempts);
	return false;
}

void hidden_close(struct hidden *owner)
{
	int old = EXCHANGE(&owner->fd, -1, seq_cst);

	if (old < 0)
		return;
	struct descriptor *d = drain_and_lock(owner, old);

	hidden_close_locked(d, old);
	descriptor_unlock(d);
}

void hidden_close_all(void)
{
	/* A forked child would take a fault for each page of the table that it reads. */
	for (int fd = LOAD(&hidden_floor, relaxed); fd <= LOAD(&ceiling, relaxed); fd++)
		if (!kthread_self()->own_descriptors && hidden_look_up(fd))
			sys(SYS_close, fd);
}

unsigned hidden_count(void)
{
	unsigned total = 0;

	for (int fd = LOAD(&hidden_floor, relaxed); fd <= LOAD(&ceiling, relaxed); fd++)
		total += hidden_look_up(fd);
	return total;
}

static int scan(int first, int end)
{
	for (int fd = descriptor_next(first); fd >= 0 && fd < end; fd = descriptor_next(fd + 1))
		if (hidden_look_up(fd))
			return fd;
	return -1;
}

int hidden_find(int first, int end)
{
	if (kthread_self()->own_descriptors)
		return -1;
	lock(&floor_lock);
	int lowest = scan(LOAD(&hidden_floor, relaxed), INT32_MAX);

	if (!LOAD(&hidden_passer, relaxed))
		UPDATE(&hidden_floor, lowest < 0 ? INT32_MAX : lowest);
	unlock(&floor_lock);
	return lowest < 0 ? -1 : scan(MAX(first, lowest), end);
}
