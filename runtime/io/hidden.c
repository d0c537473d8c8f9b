#include "io/hidden.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "base/sys.h"
#include "io/poller.h"

/* The kernel's table is as long as the highest number in it, and fork copies it. */
enum { HIGHEST_FLOOR = 1 << 16, RESERVED = 16 };

static PER_ACTIVATION struct rlimit program_limit;

void hidden_begin_setup(void)
{
	sys(SYS_getrlimit, RLIMIT_NOFILE, &program_limit);

	struct rlimit raised = program_limit;

	raised.rlim_cur = MIN(raised.rlim_cur + RESERVED, raised.rlim_max);
	sys(SYS_setrlimit, RLIMIT_NOFILE, &raised);
}

void hidden_end_setup(void)
{
	sys(SYS_setrlimit, RLIMIT_NOFILE, &program_limit);
}

static long duplicate_high(int fd)
{
	struct rlimit limit = { 0, 0 };
	long copy = -EMFILE;

	sys(SYS_getrlimit, RLIMIT_NOFILE, &limit);
	long top = (long)MIN(limit.rlim_cur, HIGHEST_FLOOR + RESERVED);

	for (long depth = RESERVED; copy == -EMFILE && depth < 2 * top + RESERVED; depth *= 2)
		copy = sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, MAX(top - depth, 0));
	return copy;
}

long hidden_duplicate(int fd, struct hidden *owner)
{
	long copy = duplicate_high(fd);

	if (copy < 0)
		return copy;
	struct descriptor *d = descriptor_at((int)copy);

	if (!d) {
		sys(SYS_close, copy);
		return -ENOMEM;
	}
	lock(&d->lock);
	descriptor_reset_locked(d);
	d->hidden = owner;
	STORE(&d->kind, KIND_HIDDEN, relaxed);
	unlock(&d->lock);
	if (owner)
		STORE(&owner->fd, (int)copy, seq_cst);
	return copy;
}

long hidden_adopt(long fd, struct hidden *owner)
{
	if (fd < 0)
		return fd;
	long copy = hidden_duplicate((int)fd, owner);

	sys(SYS_close, fd);
	return copy;
}

static void reveal(int fd)
{
	struct descriptor *d = descriptor_peek(fd);

	lock(&d->lock);
	descriptor_reset_locked(d);
	unlock(&d->lock);
}

void hidden_close(int fd)
{
	reveal(fd);
	sys(SYS_close, fd);
}

long hidden_move(struct hidden *owner)
{
	int old = LOAD(&owner->fd, relaxed);
	long copy = hidden_duplicate(old, owner);

	if (copy < 0)
		return copy;
	for (unsigned attempts = 0; LOAD(&owner->users, seq_cst); backoff(&attempts))
		poller_kick();
	reveal(old);
	return 0;
}

void hidden_close_all(void)
{
	for (int fd = descriptor_next(0); fd >= 0; fd = descriptor_next(fd + 1))
		if (descriptor_is_hidden(fd))
			sys(SYS_close, fd);
}
