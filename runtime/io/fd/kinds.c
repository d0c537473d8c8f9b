/* kinds.c - asks the kernel what kind of file a descriptor stands for. See descriptor.h. */
#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/major.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/text.h"
#include "io/fd/readiness.h"

PER_ACTIVATION _Atomic bool sockets_may_linger, process_serves_pages, other_may_be_socket;
PER_ACTIVATION bool proc_files_were_open, fanotify_was_open, ring_was_open;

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

int64_t socket_timeout(int fd, enum direction direction)
{
	struct timeval span = { 0, 0 };
	socklen_t size = sizeof(span);

	sys(SYS_getsockopt, fd, SOL_SOCKET, direction == READING ? SO_RCVTIMEO : SO_SNDTIMEO, &span,
	    &size);
	return time_from_timespec((struct timespec){ span.tv_sec, span.tv_usec * MICROSECOND });
}

bool socket_lingers(int fd)
{
	struct linger linger = { 0, 0 };
	socklen_t size = sizeof(linger);

	sys(SYS_getsockopt, fd, SOL_SOCKET, SO_LINGER, &linger, &size);
	return linger.l_onoff && linger.l_linger;
}

static enum file_kind examine_socket(int fd)
{
	if (socket_lingers(fd))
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
