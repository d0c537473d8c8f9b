/* The descriptor table changes, or ends, by the doing of something other than a thread's close. */
#include "../io/files.h"
#include "skip.h"

#include <linux/io_uring.h>
#include <sched.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static int ends[2], copied[2];

static void *hold_table(void *unused)
{
	get(copied[0]);
	return unused;
}

/* The table is closed when the last thread in it ends. */
static void check_last_user_ends(long unused __attribute__((unused)))
{
	OK(pipe(ends));
	OK(pipe(copied));
	start(hold_table, 0);
	OK(unshare(CLONE_FILES));
	OK(close(ends[1]));
	EQ(poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, 30), 0);
	put(copied[1], 'x');
	EQ(read(ends[0], &(char){ 0 }, 1), 0);
}

static void use_socket(void)
{
	activate();
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	put(ends[0], 'x');
}

static void check_process_replaces(long unused __attribute__((unused)))
{
	use_socket();
	int file = patterned_file(1);
	pid_t child = OK(syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0));

	if (!child)
		_exit(dup2(file, ends[0]) < 0);
	EQ(reap(child), 0);
	put(ends[0], 'y');
	EQ(lseek(file, 0, SEEK_CUR), 1);
}

static void *map_ring(int ring, long offset)
{
	return (void *)CHECK(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, offset), !=,
			     MAP_FAILED);
}

/* The ring is older than the first thread. */
static void check_early_ring_closes(long unused __attribute__((unused)))
{
	struct io_uring_params p = { 0 };
	int ring = (int)syscall(SYS_io_uring_setup, 1, &p);

	need(ring >= 0, "io_uring");
	char *queues = map_ring(ring, IORING_OFF_SQ_RING);
	struct io_uring_sqe *entry = map_ring(ring, IORING_OFF_SQES);

	use_socket();
	*entry = (struct io_uring_sqe){ .opcode = IORING_OP_CLOSE, .fd = ends[0] };
	*(_Atomic unsigned *)(queues + p.sq_off.tail) = 1;
	EQ(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0), 1);
	*entry = (struct io_uring_sqe){ .opcode = IORING_OP_OPENAT,
					.fd = AT_FDCWD,
					.addr = (uintptr_t) "/dev/null",
					.open_flags = O_WRONLY };
	*(_Atomic unsigned *)(queues + p.sq_off.tail) = 2;
	EQ(syscall(SYS_io_uring_enter, ring, 1, 2, IORING_ENTER_GETEVENTS, NULL, 0), 1);
	EQ(((struct io_uring_cqe *)(queues + p.cq_off.cqes))[1].res, ends[0]);
	put(ends[0], 'y');
}

int main(void)
{
	activate();
	return fails_apart("last user", check_last_user_ends, 0) |
	       fails_apart("process", check_process_replaces, 0) |
	       fails_apart("ring", check_early_ring_closes, 0);
}
