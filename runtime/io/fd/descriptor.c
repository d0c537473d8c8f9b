#include "io/fd/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/sys.h"
#include "io/fd/readiness.h"

#define MEMORY_SPAN (100 * MILLISECOND)

enum { CHUNK_ENTRIES = 1 << 10, CHUNKS = 1 << 13 };
enum { KNOWS_TIMEOUT = 1 /* shifted by the direction */, KNOWS_BLOCKING = 4 };

static PER_ACTIVATION_TABLE struct descriptor *_Atomic chunks[CHUNKS];
static PER_ACTIVATION _Atomic unsigned entries_end; /* raised before a chunk is published */
static PER_ACTIVATION _Atomic uint32_t sharings;
PER_ACTIVATION _Atomic bool fds_change_unseen;
_Atomic bool timeouts_may_be_negative; /* a forked child has the sockets too */

struct descriptor *descriptor_peek_shared(int fd)
{
	if ((unsigned)fd >= CHUNKS * CHUNK_ENTRIES)
		return NULL;
	struct descriptor *chunk = LOAD(&chunks[fd / CHUNK_ENTRIES], acquire);

	return chunk ? &chunk[fd % CHUNK_ENTRIES] : NULL;
}

struct descriptor *descriptor_peek(int fd)
{
	return likely(!kthread_self()->own_descriptors) ? descriptor_peek_shared(fd) : NULL;
}

static struct descriptor *make_entry(int fd)
{
	struct descriptor *none = NULL;

	if ((unsigned)fd >= CHUNKS * CHUNK_ENTRIES || kthread_self()->own_descriptors ||
	    sys(SYS_fcntl, fd, F_GETFD) < 0)
		return NULL;
	struct descriptor *chunk = pages_map(CHUNK_ENTRIES * sizeof(*chunk));

	for (unsigned end = LOAD(&entries_end, relaxed); end <= (unsigned)fd;)
		CAS(&entries_end, &end, ALIGN_DOWN(fd, CHUNK_ENTRIES) + CHUNK_ENTRIES);
	if (chunk && !CAS(&chunks[fd / CHUNK_ENTRIES], &none, chunk))
		pages_unmap(chunk, CHUNK_ENTRIES * sizeof(*chunk));
	return descriptor_peek(fd);
}

uint64_t descriptor_identify(int fd)
{
	enum { DEVICE_SHIFT = 40 };
	struct statx status = { 0 };

	sys(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &status);
	uint64_t device = status.stx_dev_major * 257UL + status.stx_dev_minor;

	return (status.stx_ino ^ device << DEVICE_SHIFT) << 1 | 1;
}

static void verify(struct descriptor *d, int fd)
{
	if (descriptor_identify(fd) == LOAD(&d->identity, relaxed))
		return;
	descriptor_lock(d);
	uint64_t identity = descriptor_identify(fd), known = LOAD(&d->identity, relaxed);

	if (identity != known && LOAD(&d->kind, relaxed) != KIND_HIDDEN) {
		if (known)
			readiness_detach_all_locked(d);
		descriptor_reset_locked(d);
		STORE(&d->identity, identity, relaxed);
	}
	descriptor_unlock(d);
}

struct descriptor *descriptor_at(int fd)
{
	struct descriptor *d = descriptor_peek(fd);

	if (unlikely(!d))
		d = make_entry(fd);
	/* Acquire pairs with descriptors_distrust(), which has noted the identities. */
	if (unlikely(LOAD(&fds_change_unseen, acquire)) && d)
		verify(d, fd);
	return d;
}

bool descriptor_is_in_use(const struct descriptor *d)
{
	return LOAD(&d->kind, relaxed) != KIND_UNKNOWN || d->watched || d->waiters.first ||
	       LOAD(&d->place, relaxed) || LOAD(&d->poll_safety, relaxed) ||
	       LOAD(&d->fanotify, relaxed) || LOAD(&d->attempts, relaxed);
}

void descriptors_distrust(void)
{
	if (LOAD(&fds_change_unseen, relaxed) || kthread_self()->own_descriptors)
		return;
	/* Whoever ends this walk first lets files change, so a slower one must not note them. */
	for (int fd = descriptor_next(0); fd >= 0; fd = descriptor_next(fd + 1))
		if (descriptor_is_in_use(descriptor_peek(fd)))
			CAS(&descriptor_peek(fd)->identity, &(uint64_t){ 0 },
			    descriptor_identify(fd));
	STORE(&fds_change_unseen, true, seq_cst);
}

int descriptor_next(unsigned fd)
{
	for (; fd < LOAD(&entries_end, acquire); fd = ALIGN_DOWN(fd, CHUNK_ENTRIES) + CHUNK_ENTRIES)
		if (descriptor_peek((int)fd))
			return (int)fd;
	return -1;
}

void descriptor_reset_locked(struct descriptor *d)
{
	ASSERT_LOCKED(&d->lock);
	STORE(&d->kind, KIND_UNKNOWN, relaxed);
	STORE(&d->disturbed, false, relaxed);
	STORE(&d->refuses_nowait, false, relaxed);
	STORE(&d->was_nonblocking, false, relaxed);
	STORE(&d->foreign_in, 0, relaxed);
	STORE(&d->listens, false, relaxed);
	STORE(&d->listens_for_tcp, false, relaxed);
	STORE(&d->accepting, false, relaxed);
	STORE(&d->poll_safety, 0, relaxed);
	STORE(&d->signalfd, SIGNALFD_UNKNOWN, relaxed);
	STORE(&d->fanotify, 0, relaxed);
	STORE(&d->identity, 0, relaxed);
	STORE(&d->known_modes, 0, relaxed);
	d->watched = 0;
	STORE(&d->reported, 0, relaxed);
	STORE(&d->private_in, 0, relaxed);
	STORE(&d->peer, NULL, relaxed);
	d->hidden = NULL;
	STORE(&d->place, 0, relaxed);
	if (unlikely(d->snapshot))
		memory_free(d->snapshot, SNAPSHOT_BYTES);
	d->snapshot = NULL;
	d->generation++;
	FETCH(add, &d->mode_changes, 1, release);
	/* Whoever waits here must ask the poller again. */
	readiness_announce_locked(d, EVERY_EVENT);
}

static uint32_t sharing_epoch(void)
{
	return LOAD(&sharings, seq_cst) + 1;
}

void descriptor_renew(int fd)
{
	struct descriptor *d = descriptor_peek(fd);

	if (d) /* the close has freed the fd, but may go on for long */
		STORE(&d->fenced, false, release);
	if (!d || likely(!descriptor_is_in_use(d)))
		return;
	descriptor_lock(d);
	readiness_detach_all_locked(d);
	descriptor_reset_locked(d);
	descriptor_unlock(d);
}

void descriptor_created(int fd, enum file_kind kind)
{
	struct descriptor *d = descriptor_at(fd);

	if (!d)
		return;
	descriptor_lock(d);
	descriptor_reset_locked(d);
	STORE(&d->private_in, sharing_epoch(), relaxed);
	if (unlikely(LOAD(&fds_change_unseen, relaxed)))
		STORE(&d->identity, descriptor_identify(fd), relaxed);
	STORE(&d->kind, kind, release);
	descriptor_unlock(d);
}

void descriptor_forget(int fd)
{
	struct descriptor *d = descriptor_peek(fd);

	if (!d)
		return;
	descriptor_lock(d);
	if (LOAD(&d->kind, relaxed) != KIND_HIDDEN)
		descriptor_reset_locked(d);
	descriptor_unlock(d);
}

void descriptor_shared(int fd)
{
	struct descriptor *d = descriptor_peek(fd);

	if (!d)
		return;
	descriptor_lock(d);
	STORE(&d->private_in, 0, relaxed);
	descriptor_unlock(d);
}

void descriptors_all_shared(void)
{
	FETCH(add, &sharings, 1, seq_cst);
}

void descriptor_modes_changed(int fd)
{
	struct descriptor *d = descriptor_peek(fd);

	if (!d)
		return;
	descriptor_lock(d);
	STORE(&d->known_modes, 0, relaxed);
	FETCH(add, &d->mode_changes, 1, release);
	descriptor_unlock(d);
}

bool descriptor_is_private(const struct descriptor *d)
{
	return LOAD(&d->private_in, relaxed) == sharing_epoch() &&
	       !LOAD(&fds_change_unseen, relaxed);
}

static bool knows(const struct descriptor *d, uint8_t mode)
{
	return LOAD(&d->known_modes, acquire) & mode && descriptor_is_private(d);
}

bool descriptor_is_new(const struct descriptor *d)
{
	return !LOAD(&d->known_modes, relaxed) && descriptor_is_private(d);
}

bool descriptor_known_to_block(struct descriptor *d)
{
	return knows(d, KNOWS_BLOCKING);
}

/* Only the blocking mode is remembered: an EAGAIN that came of a stale memory could not be caught.
 */
bool descriptor_is_nonblocking(struct descriptor *d, int fd)
{
	uint32_t changes = LOAD(&d->mode_changes, acquire);

	if (knows(d, KNOWS_BLOCKING))
		return false;
	long flags = sys(SYS_fcntl, fd, F_GETFL);
	/* A closed descriptor counts as non-blocking: the call fails at once. */
	bool is_nonblocking = flags < 0 || flags & O_NONBLOCK;

	UPDATE(&d->was_nonblocking, is_nonblocking);
	if (is_nonblocking)
		return true;
	descriptor_lock(d);
	if (LOAD(&d->mode_changes, relaxed) == changes)
		FETCH(or, &d->known_modes, KNOWS_BLOCKING, release);
	descriptor_unlock(d);
	return false;
}

void descriptor_forget_modes(struct descriptor *d, int64_t now)
{
	descriptor_lock(d);
	STORE(&d->known_modes, 0, relaxed);
	STORE(&d->modes_read_at, now, relaxed);
	descriptor_unlock(d);
}

bool descriptor_is_recent(struct descriptor *d, int64_t now)
{
	if (likely(now - LOAD(&d->modes_read_at, relaxed) < MEMORY_SPAN))
		return true;
	descriptor_forget_modes(d, now);
	return false;
}

void descriptor_note_negative_timeout(int fd)
{
	STORE(&timeouts_may_be_negative, true, relaxed);
	descriptor_shared(fd);
}

int64_t descriptor_timeout(struct descriptor *d, int fd, enum direction direction)
{
	uint32_t changes = LOAD(&d->mode_changes, acquire);

	if (knows(d, KNOWS_TIMEOUT << direction))
		return LOAD(&d->timeouts[direction], relaxed);
	int64_t timeout = socket_timeout(fd, direction) ?: NEVER;

	descriptor_lock(d);
	if (LOAD(&d->mode_changes, relaxed) == changes) {
		STORE(&d->timeouts[direction], timeout, relaxed);
		FETCH(or, &d->known_modes, KNOWS_TIMEOUT << direction, release);
	}
	descriptor_unlock(d);
	return timeout;
}
