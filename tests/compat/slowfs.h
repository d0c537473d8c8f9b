/* A FUSE file system of one read-only file, whose page N is filled with the byte N + 1. It is
 * mounted on a temporary directory in a private mount namespace. The case decides who serves it,
 * and when reads and polls are answered. */
#pragma once
#include "skip.h"
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>

enum { PAGE = 4096, SLOWFS_PAGES = 64, SLOWFS_PATIENCE_MS = 6000 };
static int slowfs_device;
static char *slowfs_file;

struct request {
	struct fuse_in_header head;
	union {
		struct fuse_read_in read;
		struct fuse_poll_in poll;
		struct fuse_interrupt_in interrupt;
		char room[4 * PAGE];
	};
};

/* A process that is stuck on a file which it serves itself cannot even be killed. So another one
 * cuts the connection, when the case ends or has had its time, and removes the directory. */
static inline void slowfs_guard(const char *directory)
{
	int alive[2];
	OK(pipe(alive));
	if (OK(fork()))
		return (void)close(alive[0]);
	setsid();
	close(alive[1]), close(slowfs_device), close(1);
	if (poll(&(struct pollfd){ .fd = alive[0], .events = POLLIN }, 1, SLOWFS_PATIENCE_MS) == 0)
		dprintf(2, "stuck for %d ms: cutting the file system off\n", SLOWFS_PATIENCE_MS);
	umount2(directory, MNT_FORCE | MNT_DETACH);
	_exit(rmdir(directory) != 0);
}

/* Must come before the first thread. */
static inline void slowfs_mount(void)
{
	char *directory = temp_name(), options[96];
	need((slowfs_device = open("/dev/fuse", O_RDWR)) >= 0, "/dev/fuse");
	need(!unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL),
	     "a mount namespace");
	EQ(mkdtemp(directory), directory);
	sprintf(options, "fd=%d,rootmode=40000,user_id=%d,group_id=%d", slowfs_device, getuid(),
		getgid());
	if (mount("slowfs", directory, "fuse", MS_RDONLY | MS_NOSUID | MS_NODEV, options))
		rmdir(directory), need(0, "the right to mount FUSE");
	slowfs_guard(directory);
	OK(asprintf(&slowfs_file, "%s/file", directory));
}

/* A `unique` of 0 makes a notification, with its code in place of the error. */
static inline void slowfs_reply(uint64_t unique, int error, const void *body, size_t size)
{
	struct fuse_out_header head = { sizeof head + size, error, unique };
	struct iovec parts[] = { { &head, sizeof head }, { (void *)body, size } };
	if (writev(slowfs_device, parts, 2) < 0)
		EQ(errno, ENOENT); /* the caller has gone */
}

static inline void slowfs_reply_page(const struct request *r)
{
	char page[PAGE];
	memset(page, r->read.offset / PAGE + 1, PAGE);
	slowfs_reply(r->head.unique, 0, page, CHECK(r->read.size, <=, PAGE));
}

/* Answers routine requests until a read, a poll or an interrupt arrives, and returns that. */
static inline int slowfs_next(struct request *r)
{
	for (;;) {
		while (read(slowfs_device, r, sizeof *r) < 0)
			EQ(errno == EINTR || errno == ENOENT, 1);
		uint64_t id = r->head.unique;
		struct fuse_attr file = { .ino = 2,
					  .size = SLOWFS_PAGES * PAGE,
					  .mode = S_IFREG | 0444 };
		struct fuse_attr root = { .ino = FUSE_ROOT_ID, .mode = S_IFDIR | 0555 };
		struct fuse_init_out init = { .major = 7, .minor = 31, .max_write = PAGE };
		struct fuse_entry_out entry = {
			.nodeid = 2, .entry_valid = 99, .attr_valid = 99, .attr = file
		};
		struct fuse_attr_out attr = { .attr_valid = 99,
					      .attr = r->head.nodeid == 2 ? file : root };
		struct fuse_open_out opened = { .open_flags = FOPEN_KEEP_CACHE };
		switch (r->head.opcode) {
		case FUSE_READ:
		case FUSE_POLL:
		case FUSE_INTERRUPT:
			return r->head.opcode;
		case FUSE_FORGET:
		case FUSE_BATCH_FORGET:
			break;
		case FUSE_INIT:
			slowfs_reply(id, 0, &init, sizeof init);
			break;
		case FUSE_LOOKUP:
			slowfs_reply(id, 0, &entry, sizeof entry);
			break;
		case FUSE_GETATTR:
			slowfs_reply(id, 0, &attr, sizeof attr);
			break;
		case FUSE_OPEN:
			slowfs_reply(id, 0, &opened, sizeof opened);
			break;
		default:
			slowfs_reply(id, -ENOSYS, NULL, 0);
		}
	}
}

/* Mounts, runs `serve` in a child that ends with this process, and maps the file. */
static inline char *slowfs_map(void (*serve)(void))
{
	slowfs_mount();
	if (OK(fork()) == 0) {
		OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
		serve();
		_exit(0);
	}
	OK(close(slowfs_device));
	int fd = OK(open(slowfs_file, O_RDONLY));
	char *map = mmap(NULL, SLOWFS_PAGES * PAGE, PROT_READ, MAP_PRIVATE, fd, 0);
	CHECK(map, !=, MAP_FAILED);
	OK(madvise(map, SLOWFS_PAGES * PAGE, MADV_RANDOM)); /* one request for each page touched */
	return map;
}

/* Zeroed memory that children share. */
static inline void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	return (void *)CHECK(memory, !=, MAP_FAILED);
}
