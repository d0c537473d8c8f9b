/* 64 threads on a file system that takes a while to answer, as one on a network does. Their waits
 * can overlap, so the figure is the elapsed time per operation of all of them together.
 *
 * The file system is served by a child through /dev/fuse, in a private mount namespace. Every
 * number names a file of zeros. Attributes and reads come after a delay, and all else at once. */
#include "bench.h"
#include <linux/fuse.h>
#include <poll.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>

enum { THREADS = 64, PAGE = 4096, FILE_SIZE = 256 << 20, MAX_READ = 128 << 10, QUEUE = 1024 };

struct request {
	struct fuse_in_header header;
	union {
		struct fuse_read_in read;
		char name[64];
	};
};

static int device;

static void reply(const struct request *r, int error, const void *body, size_t size)
{
	struct fuse_out_header header = { sizeof header + size, -error, r->header.unique };
	struct iovec parts[] = { { &header, sizeof header }, { (void *)body, size } };
	if (writev(device, parts, 2) < 0)
		EQ(errno, ENOENT); /* the caller has gone */
}
#define REPLY(r, type, ...) reply(r, 0, &(struct type){ __VA_ARGS__ }, sizeof(struct type))

static struct fuse_attr attributes(long node)
{
	int type = node == FUSE_ROOT_ID ? S_IFDIR : S_IFREG;
	return (struct fuse_attr){
		.ino = node, .size = FILE_SIZE, .mode = type | 0555, .nlink = 1
	};
}

static void answer(const struct request *r)
{
	static char zeros[MAX_READ];
	switch (r->header.opcode) {
	case FUSE_INIT:
		REPLY(r, fuse_init_out, .major = 7, .minor = 31, .max_write = PAGE,
		      .flags = FUSE_ASYNC_READ | FUSE_PARALLEL_DIROPS, .max_background = QUEUE / 2,
		      .congestion_threshold = QUEUE / 2);
		break;
	case FUSE_LOOKUP: {
		long node = FUSE_ROOT_ID + 1 + atol(r->name);
		REPLY(r, fuse_entry_out, .nodeid = node, .entry_valid = 60,
		      .attr = attributes(node));
		break;
	}
	case FUSE_GETATTR:
		REPLY(r, fuse_attr_out, .attr = attributes(r->header.nodeid));
		break;
	case FUSE_OPEN:
		REPLY(r, fuse_open_out, 0);
		break; /* which drops the file's cached pages */
	case FUSE_READ:
		reply(r, 0, zeros, CHECK(r->read.size, <=, MAX_READ));
		break;
	case FUSE_RELEASE:
		reply(r, 0, NULL, 0);
		break;
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
	case FUSE_INTERRUPT:
		break;
	default:
		reply(r, ENOSYS, NULL, 0);
	}
}

static _Noreturn void serve(long delay)
{
	static struct {
		struct request request;
		double due;
	} queue[QUEUE];
	static union {
		struct request request;
		char bytes[FUSE_MIN_READ_BUFFER];
	} in;
	OK(prctl(PR_SET_TIMERSLACK, 1));
	for (long first = 0, end = 0;;) {
		while (first < end && queue[first % QUEUE].due <= now_us())
			answer(&queue[first++ % QUEUE].request);
		if (read(device, &in, sizeof in) > 0) {
			int opcode = in.request.header.opcode;
			if (opcode != FUSE_GETATTR && opcode != FUSE_READ) {
				answer(&in.request);
				continue;
			}
			CHECK(end - first, <, QUEUE);
			queue[end % QUEUE].request = in.request;
			queue[end++ % QUEUE].due = now_us() + delay;
			continue;
		}
		if (errno == ENODEV)
			_exit(0);
		double left = first < end ? queue[first % QUEUE].due - now_us() : 100000;
		struct timespec timeout = { 0, left > 0 ? left * 1000 : 0 };
		OK(ppoll(&(struct pollfd){ device, POLLIN, 0 }, 1, &timeout, NULL));
	}
}

static char names[THREADS][8];

/* Makes the file system the current directory, and leaves no other trace of it. */
static void enter_slow_directory(long delay)
{
	char options[128];
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))
		skip("a private mount namespace");
	if ((device = open("/dev/fuse", O_RDWR | O_NONBLOCK)) < 0)
		skip("/dev/fuse");
	sprintf(options, "fd=%d,rootmode=40000,user_id=%d,group_id=%d", device, getuid(), getgid());
	char *dir = temp_dir();
	OK(mount("slow", dir, "fuse", MS_RDONLY | MS_NOSUID | MS_NODEV, options));
	if (!fork_helper())
		serve(delay);
	OK(close(device));
	int root = OK(open(dir, O_PATH));
	OK(umount2(dir, MNT_DETACH));
	OK(rmdir(dir));
	OK(fchdir(root));
	for (int i = 0; i < THREADS; i++)
		sprintf(names[i], "%d", i);
}

static void stat_file(long index)
{
	OK(stat(names[index], &(struct stat){ 0 }));
}

static double slow_stat(long delay)
{
	enter_slow_directory(delay);
	return time_loops(THREADS, stat_file);
}

/* Slow calls and quick hand-offs by turns, as in turns.c. */
static double from_slow_calls(long delay)
{
	enter_slow_directory(delay);
	return time_hand_offs_between(THREADS, stat_file);
}

static void read_file(long index)
{
	char page[PAGE];
	int fd = OK(open(names[index], O_RDONLY));
	EQ(read(fd, page, PAGE), PAGE);
	OK(close(fd));
}

static double slow_read(long delay)
{
	enter_slow_directory(delay);
	return time_loops(THREADS, read_file);
}

static volatile char *next_page[THREADS];

static void touch_page(long index)
{
	EQ(*next_page[index], 0);
	next_page[index] += PAGE;
}

static double slow_mmap(long delay)
{
	enter_slow_directory(delay);
	for (int i = 0; i < THREADS; i++) {
		void *file = mmap(NULL, FILE_SIZE, PROT_READ, MAP_SHARED,
				  OK(open(names[i], O_RDONLY)), 0);
		OK(madvise(file, FILE_SIZE, MADV_RANDOM));
		next_page[i] = file;
	}
	return time_loops(THREADS, touch_page);
}

const struct workload slow_file_workloads[] = {
	{ "slow_stat_200us", "us/op", slow_stat, 200 },
	{ "slow_stat_2ms", "us/op", slow_stat, 2000 },
	{ "slow_read_200us", "us/op", slow_read, 200 },
	{ "slow_mmap_2ms", "us/op", slow_mmap, 2000 },
	{ "turn_from_slow_calls", "us/hand-off", from_slow_calls, 2000 },
	{ 0 },
};
