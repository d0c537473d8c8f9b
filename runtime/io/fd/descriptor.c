#include "io/fd/descriptor.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/major.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/sys.h"
#include "base/text.h"
#include "io/fd/readiness.h"

#define MEMORY_SPAN (100 * MILLISECOND)

enum { CHUNK_ENTRIES = 1 << 10, CHUNKS = 1 << 13 };
enum { KNOWS_TIMEOUT = 1 /* shifted by the direction */, KNOWS_BLOCKING = 4 };

static PER_ACTIVATION_TABLE struct descriptor *_Atomic chunks[CHUNKS];
static PER_ACTIVATION _Atomic unsigned entries_end; /* raised before a chunk is published */
static PER_ACTIVATION _Atomic uint32_t sharings;
PER_ACTIVATION _Atomic bool sockets_may_linger, fds_change_unseen;
_Atomic bool timeouts_may_be_negative; /* a forked child has the sockets too */
PER_ACTIVATION _Atomic bool process_serves_pages, other_may_be_socket;
PER_ACTIVATION bool proc_files_were_open, fanotify_was_open, ring_was_open;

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
	       LOAD(&d->fanotify, relaxed);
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

enum file_kind kind_of_socket(int domain, int type, int protocol)
{
	if ((type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) != SOCK_STREAM)
		return KIND_MESSAGE;
	if ((domain == AF_INET || domain == AF_INET6) && (!protocol || protocol == IPPROTO_TCP))
		return KIND_TCP;
	return KIND_STREAM;
}

int socket_option(int fd, int option)
{
	socklen_t size = sizeof(int);
	int value = 0;

	sys(SYS_getsockopt, fd, SOL_SOCKET, option, &value, &size);
	return value;
}

static enum file_kind examine_socket(int fd)
{
	if (socket_option(fd, SO_LINGER))
		STORE(&sockets_may_linger, true, relaxed);
	/* With a low-water mark a blocking read waits for more than a non-blocking one takes. */
	if (socket_option(fd, SO_RCVLOWAT) > 1) {
		STORE(&other_may_be_socket, true, relaxed);
		return KIND_OTHER;
	}
	/* A TCP socket of unknown past may carry kernel TLS, whose reads stop at records. */
	return socket_option(fd, SO_TYPE) == SOCK_STREAM ? KIND_STREAM : KIND_MESSAGE;
}

static bool is_on(int fd, long filesystem)
{
	struct statfs status = { 0 };

	return !sys(SYS_fstatfs, fd, &status) && status.f_type == filesystem;
}

static bool is_memory_device(dev_t device)
{
	enum { MINOR_BITS = 8, KERNEL_LOG_MINOR = 11 };

	return device >> MINOR_BITS == MEM_MAJOR && device % (1 << MINOR_BITS) < KERNEL_LOG_MINOR;
}

/* By number, since an ioctl that a driver does not expect may do anything. */
static bool is_terminal(dev_t device)
{
	unsigned major = device_major(device);

	return major == TTY_MAJOR || major == TTYAUX_MAJOR ||
	       major - UNIX98_PTY_SLAVE_MAJOR < UNIX98_PTY_MAJOR_COUNT;
}

static bool is_fuse_device(dev_t device)
{
	enum { MINOR_BITS = 8, FUSE_MINOR = 229 };

	return device == (MISC_MAJOR << MINOR_BITS | FUSE_MINOR);
}

/* The type, device and size. fstat would ask a remote file system for the rest, and wait. */
static long read_status(int fd, struct stat *status)
{
	enum { MINOR_BITS = 8, MINOR_MASK = 0xff, HIGH_MINOR_SHIFT = 12 };
	struct statx known = { 0 };

	if (sys(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_SIZE,
		&known))
		return sys(SYS_fstat, fd, status);
	status->st_mode = known.stx_mode;
	status->st_size = (off_t)known.stx_size;
	status->st_rdev = known.stx_rdev_major << MINOR_BITS | (known.stx_rdev_minor & MINOR_MASK) |
			  (known.stx_rdev_minor & ~MINOR_MASK) << HIGH_MINOR_SHIFT;
	return 0;
}

struct glance file_glance(int directory, const char *name, int flags)
{
	struct statx known = { 0 };
	struct stat status = { 0 };
	long error = sys(SYS_statx, directory, name, flags | AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT,
			 STATX_TYPE | STATX_INO, &known);

	if (error != -ENOSYS && error != -EPERM) /* a seccomp filter's answers */
		return (struct glance){ error, known.stx_mode, known.stx_ino,
					may_be_on_proc(known.stx_dev_major, known.stx_blksize) };
	error = sys(SYS_newfstatat, directory, name, &status, flags);
	return (struct glance){ error, status.st_mode, status.st_ino,
				may_be_on_proc(device_major(status.st_dev), status.st_blksize) };
}

bool descriptor_is_terminal(int fd)
{
	struct stat status = { 0 };

	return !read_status(fd, &status) && S_ISCHR(status.st_mode) && is_terminal(status.st_rdev);
}

static enum file_kind examine(int fd)
{
	struct stat status = { 0 };

	if (read_status(fd, &status))
		return KIND_UNKNOWN;
	switch (status.st_mode & S_IFMT) {
	case S_IFSOCK:
		return examine_socket(fd);
	case S_IFIFO:
		return is_on(fd, PIPEFS_MAGIC) ? KIND_PIPE : KIND_OTHER;
	case S_IFCHR:
		if (is_fuse_device(status.st_rdev))
			STORE(&process_serves_pages, true, seq_cst);
		if (is_memory_device(status.st_rdev))
			return KIND_INSTANT;
		return is_terminal(status.st_rdev) ? KIND_TERMINAL : KIND_OTHER;
	case S_IFREG:
	case S_IFBLK:
		if (!status.st_size && is_on(fd, ANON_INODE_FS_MAGIC))
			return KIND_EVENT;
		return sys(SYS_fcntl, fd, F_GETFL) & (O_DIRECT | O_DSYNC) ? KIND_SYNCHRONOUS_FILE :
									    KIND_FILE;
	case 0:
		return KIND_EVENT;
	default:
		return KIND_INSTANT;
	}
}

enum file_kind descriptor_classify(struct descriptor *d, int fd)
{
	descriptor_lock(d);
	uint32_t generation = d->generation;

	descriptor_unlock(d);
	enum file_kind kind = examine(fd);

	descriptor_lock(d);
	if (d->generation == generation && LOAD(&d->kind, relaxed) == KIND_UNKNOWN) {
		/* An untouched entry has as many edges as it was drained at. */
		readiness_announce_locked(d, EVERY_EVENT);
		STORE(&d->kind, kind, release);
	}
	descriptor_unlock(d);
	return kind;
}

void descriptors_visit_open(void (*visit)(int fd))
{
	long directory = sys_open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_Alignas(struct dirent64) char entries[512] = "";
	uint64_t fd;

	for (long size; (size = sys(SYS_getdents64, directory, entries, sizeof(entries))) > 0;) {
		for (long at = 0; at < size;) {
			const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
			const char *name = entry->d_name;

			if (text_number(&name, 10, &fd) && (long)fd != directory)
				visit((int)fd);
			at += entry->d_reclen;
		}
	}
	sys(SYS_close, directory);
}

struct shown_fd descriptor_show(int fd)
{
	struct shown_fd shown = { "/proc/", fd };
	size_t used = strlen(shown.folder);

	sys_readlink("/proc/thread-self", shown.folder + used, sizeof(shown.folder) - used - 1);
	return shown;
}

void descriptor_import(int fd)
{
	char path[32], target[32] = "";

	text_format(path, sizeof(path), "/proc/self/fd/%d", fd);
	sys_readlink(path, target, sizeof(target) - 1);
	proc_files_were_open |= target[0] == '/' && file_glance(fd, "", AT_EMPTY_PATH).is_on_proc;
	ring_was_open |= text_after(target, "anon_inode:[io_uring]") != NULL;
	fanotify_was_open |= text_after(target, "anon_inode:[fanotify]") != NULL;
	if (text_after(target, "anon_inode:[userfaultfd]") || text_after(target, "/dev/fuse"))
		STORE(&process_serves_pages, true, seq_cst);
}

int descriptor_has_name(int fd, const char *name)
{
	char path[48], target[32] = "";

	text_format(path, sizeof(path), "/proc/thread-self/fd/%d", fd);
	if (sys_readlink(path, target, sizeof(target) - 1) < 0)
		return -1;
	return text_after(target, name) != NULL;
}

bool descriptor_may_be_signalfd(struct descriptor *d, int fd)
{
	static const char name[] = "anon_inode:[signalfd]";

	if (unlikely(!d))
		return descriptor_has_name(fd, name) > 0;
	if (descriptor_kind(d, fd) != KIND_EVENT)
		return false;
	enum signalfd_verdict verdict = LOAD(&d->signalfd, relaxed);

	if (verdict == SIGNALFD_UNKNOWN) {
		descriptor_lock(d);
		verdict = descriptor_has_name(fd, name) ? SIGNALFD_MAYBE : SIGNALFD_NOT;
		STORE(&d->signalfd, verdict, relaxed);
		descriptor_unlock(d);
	}
	return verdict == SIGNALFD_MAYBE;
}

void descriptor_reset_locked(struct descriptor *d)
{
	ASSERT_LOCKED(&d->lock);
	STORE(&d->kind, KIND_UNKNOWN, relaxed);
	STORE(&d->disturbed, false, relaxed);
	STORE(&d->refuses_nowait, false, relaxed);
	STORE(&d->foreign_in, 0, relaxed);
	STORE(&d->listens, false, relaxed);
	d->listens_for_tcp = false;
	STORE(&d->accepting, false, relaxed);
	STORE(&d->poll_safety, 0, relaxed);
	STORE(&d->signalfd, SIGNALFD_UNKNOWN, relaxed);
	STORE(&d->fanotify, 0, relaxed);
	STORE(&d->identity, 0, relaxed);
	STORE(&d->known_modes, 0, relaxed);
	d->watched = d->reported = 0;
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
	if (flags < 0 || flags & O_NONBLOCK)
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
	struct timeval span = { 0, 0 };
	socklen_t size = sizeof(span);

	if (knows(d, KNOWS_TIMEOUT << direction))
		return LOAD(&d->timeouts[direction], relaxed);
	sys(SYS_getsockopt, fd, SOL_SOCKET, direction == READING ? SO_RCVTIMEO : SO_SNDTIMEO, &span,
	    &size);
	int64_t timeout =
		time_from_timespec((struct timespec){ span.tv_sec, span.tv_usec * MICROSECOND });

	timeout = timeout ? timeout : NEVER;
	descriptor_lock(d);
	if (LOAD(&d->mode_changes, relaxed) == changes) {
		STORE(&d->timeouts[direction], timeout, relaxed);
		FETCH(or, &d->known_modes, KNOWS_TIMEOUT << direction, release);
	}
	descriptor_unlock(d);
	return timeout;
}
