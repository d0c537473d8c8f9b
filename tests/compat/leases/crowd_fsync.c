/* Any number of threads can be in fsync at once. Mail queues and databases with a file for each
 * table rely on that on a slow disk. A child serves a FUSE disk that answers syncs every 100 ms. */
#include "check.h"
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

enum { THREADS = 200 };
static pthread_barrier_t everyone;
static int fuse, files[THREADS];

static void reply(uint64_t unique, int error, void *body, size_t size)
{
	struct fuse_out_header head = { sizeof head + size, -error, unique };
	OK(writev(fuse, (struct iovec[]){ { &head, sizeof head }, { body, size } }, 2));
}

/* Returns the most syncs that waited at once. */
static int disk(void)
{
	static union {
		struct fuse_in_header head;
		char bytes[1 << 17];
	} in;
	uint64_t held[THREADS], node = 1;
	int count = 0, most = 0;
	for (int served = 0; served < THREADS;) {
		if (!OK(poll(&(struct pollfd){ fuse, POLLIN, 0 }, 1, 100))) {
			if (count > most)
				most = count;
			for (; count; served++)
				reply(held[--count], 0, NULL, 0);
			continue;
		}
		OK(read(fuse, &in, sizeof in));
		struct fuse_init_out init = { .major = 7, .minor = 31, .max_write = 4096 };
		struct fuse_entry_out entry = { .nodeid = ++node,
						.entry_valid = 99,
						.attr_valid = 99,
						.attr = { .mode = S_IFREG | 0600, .nlink = 1 } };
		if (in.head.opcode == FUSE_INIT)
			reply(in.head.unique, 0, &init, sizeof init);
		else if (in.head.opcode == FUSE_LOOKUP)
			reply(in.head.unique, 0, &entry, sizeof entry);
		else if (in.head.opcode == FUSE_FSYNC)
			held[count++] = in.head.unique;
		else if (in.head.opcode != FUSE_FORGET)
			reply(in.head.unique, ENOSYS, NULL, 0);
	}
	return most;
}

static void *syncer(void *arg)
{
	pthread_barrier_wait(&everyone);
	OK(fsync(files[(long)arg]));
	return arg;
}

int main(void)
{
	char text[100];
	if ((fuse = open("/dev/fuse", O_RDWR)) < 0 || unshare(CLONE_NEWNS) || cpus() > 4)
		return puts("cannot mount FUSE, or too many CPUs"), 77;
	OK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	char *folder = mkdtemp(temp_name());
	sprintf(text, "fd=%d,rootmode=40000,user_id=%d,group_id=%d", fuse, getuid(), getgid());
	OK(mount("disk", folder, "fuse", 0, text));
	pid_t child = OK(fork());
	if (child == 0)
		_exit(disk());
	OK(close(fuse));
	OK(chdir(folder));
	OK(umount2(folder, MNT_DETACH));
	OK(rmdir(folder));
	for (int i = 0; i < THREADS; i++)
		sprintf(text, "%d", i), files[i] = OK(open(text, O_RDWR));
	pthread_barrier_init(&everyone, NULL, THREADS);
	run_threads(THREADS, syncer);
	CHECK(reap(child), >=, THREADS / 2);
}
