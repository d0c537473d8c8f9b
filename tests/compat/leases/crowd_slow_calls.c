/* Calls that each wait 5 ms for a file server overlap, however many threads make them.
 * Servers that keep files on NFS or FUSE rely on that. A child serves such a disk, in rounds. */
#include "check.h"
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

enum { THREADS = 64, ROUNDS = 20, PATIENCE_MS = 20000 };
static pthread_barrier_t everyone;
static int fuse, files[THREADS], maps_too;
/* The most calls that a round has answered, on average over a series of ROUNDS. */
static _Atomic int *overlap;

static void reply(uint64_t unique, int error, void *body, size_t size)
{
	struct fuse_out_header head = { sizeof head + size, -error, unique };
	OK(writev(fuse, (struct iovec[]){ { &head, sizeof head }, { body, size } }, 2));
}

static void note_round(int calls)
{
	static int rounds, served;

	served += calls;
	if (++rounds < ROUNDS)
		return;
	if (served / ROUNDS > *overlap)
		*overlap = served / ROUNDS;
	rounds = served = 0;
}

static void disk(void)
{
	static union {
		struct fuse_in_header head;
		char bytes[1 << 17];
	} in;
	uint64_t held[THREADS], node = 1;
	int count = 0;
	long due = 0;
	for (;;) {
		if (!OK(poll(&(struct pollfd){ fuse, POLLIN, 0 }, 1, 1))) {
			struct fuse_attr_out changed = {
				.attr_valid = 99, .attr = { .mode = S_IFREG | 0600, .nlink = 1 }
			};
			if (!count || now_ms() < due)
				continue;
			note_round(count);
			while (count)
				reply(held[--count], 0, &changed, sizeof changed);
			continue;
		}
		if (!count)
			due = now_ms() + 5;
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
		else if (in.head.opcode == FUSE_SETATTR)
			held[count++] = in.head.unique;
		else if (in.head.opcode != FUSE_FORGET)
			reply(in.head.unique, ENOSYS, NULL, 0);
	}
}

/* A busy machine puts off the gathering of the crowd, so it goes on until that is over. */
static void *changer(void *arg)
{
	pthread_barrier_wait(&everyone);
	for (long end = now_ms() + PATIENCE_MS; *overlap < THREADS / 2 && now_ms() < end;) {
		OK(fchmod(files[(long)arg], 0600));
		if (maps_too)
			OK(munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1));
	}
	return arg;
}

int main(void)
{
	char text[100];
	int overlaps[2];
	if ((fuse = open("/dev/fuse", O_RDWR)) < 0 || unshare(CLONE_NEWNS) || cpus() > 4)
		return puts("cannot mount FUSE, or too many CPUs"), 77;
	OK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	char *folder = mkdtemp(temp_name());
	sprintf(text, "fd=%d,rootmode=40000,user_id=%d,group_id=%d", fuse, getuid(), getgid());
	OK(mount("disk", folder, "fuse", 0, text));
	overlap = mmap(NULL, sizeof *overlap, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		       -1, 0);
	pid_t child = OK(fork());
	if (child == 0)
		disk();
	OK(close(fuse));
	OK(chdir(folder));
	OK(umount2(folder, MNT_DETACH));
	OK(rmdir(folder));
	for (int i = 0; i < THREADS; i++)
		sprintf(text, "%d", i), files[i] = OK(open(text, O_RDWR));
	pthread_barrier_init(&everyone, NULL, THREADS);
	for (maps_too = 0; maps_too < 2; maps_too++) { /* which must not pass for the cause */
		*overlap = 0;
		run_threads(THREADS, changer);
		overlaps[maps_too] = *overlap;
	}
	OK(kill(child, SIGKILL));
	EQ(reap(child), -SIGKILL);
	CHECK(overlaps[0], >=, THREADS / 2);
	CHECK(overlaps[1], >=, THREADS / 2);
}
