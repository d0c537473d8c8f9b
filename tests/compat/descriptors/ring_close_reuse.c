/* A number that was closed through the program's io_uring stands for whatever is opened next.
 * Servers on liburing close connections in the ring, and write their files with plain calls. */
#include "skip.h"
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

static void *nothing(void *arg)
{
	return arg;
}

static void close_in_ring(int fd)
{
	struct io_uring_params p = { 0 };
	int ring = syscall(SYS_io_uring_setup, 1, &p);
	need(ring >= 0, "io_uring");
	char *queues =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	struct io_uring_sqe *entry =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
	*entry = (struct io_uring_sqe){ .opcode = IORING_OP_CLOSE, .fd = fd };
	__atomic_store_n((unsigned *)(queues + p.sq_off.tail), 1, __ATOMIC_RELEASE);
	EQ(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0), 1);
	EQ(((struct io_uring_cqe *)(queues + p.cq_off.cqes))->res, 0);
}

/* Returns the number of a connection that was waited for and is now closed. */
static int closed_connection(void)
{
	int ends[2];
	join(start(nothing, 0));
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	EQ(poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, 10), 0);
	close_in_ring(ends[0]);
	return ends[0];
}

static void write_file(long unused)
{
	char *name = temp_name();
	int number = closed_connection(), fd = OK(mkstemp(name));
	OK(unlink(name));
	EQ(fd, number + unused);
	EQ(write(fd, "record", 6), 6);
}

static void await_timer(long unused)
{
	int number = closed_connection(), fd = OK(timerfd_create(CLOCK_MONOTONIC, 0));
	EQ(fd, number + unused);
	OK(timerfd_settime(fd, 0, &(struct itimerspec){ .it_value.tv_nsec = 20000000 }, NULL));
	long began = now_ms();
	EQ(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 1500), 1);
	CHECK(now_ms() - began, <, 1000);
}

int main(void)
{
	return fails_apart("file", write_file, 0) | fails_apart("timer", await_timer, 0);
}
