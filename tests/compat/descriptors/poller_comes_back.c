/* Waits are cheap again after a full table, whatever an ordinary program has going on beside, and
 * with no further close. */
#include "../io/files.h"
#include "skip.h"

#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { LIMIT = 128, FIRST_FILLED = 16, CROWD = 60, PATIENCE_MS = 20000 };

static int control[2], ends[2], counter;

static void fill_table(void)
{
	for (int fd = FIRST_FILLED; fd < LIMIT; fd++)
		EQ(dup2(0, fd), fd);
}

static void fill_and_empty(void)
{
	fill_table();
	settle();
	OK(close_range(FIRST_FILLED, LIMIT, 0));
}

static void *poll_and_get(void *fd)
{
	EQ(poll(&(struct pollfd){ (int)(long)fd, POLLIN, 0 }, 1, -1), 1);
	return get_one(fd);
}

static long kernel_threads_with_crowd(void *(*wait)(void *))
{
	pthread_t readers[CROWD];
	pid_t id;

	for (int i = 0; i < CROWD; i++)
		readers[i] = start_with_id(wait, ends[0], &id);
	settle();
	long count = count_kernel_threads_by(counter);

	for (int i = 0; i < CROWD; i++)
		put(ends[1], 'x');
	for (int i = 0; i < CROWD; i++)
		EQ(join(readers[i]), 'x');
	return count;
}

/* A crowd may come too soon, and its kernel threads take seconds to go. */
static void check_crowd(void *(*wait)(void *))
{
	long until = now_ms() + PATIENCE_MS;

	do {
		CHECK(now_ms(), <, until);
		settle();
	} while (kernel_threads_with_crowd(wait) >= CROWD && getenv("WEFT_REQUIRE") &&
		 !leases_are_forced());
}

static void *receive(void *fd)
{
	char byte = 0, space[CMSG_SPACE(sizeof(int))];
	struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
				  .msg_iovlen = 1,
				  .msg_control = space,
				  .msg_controllen = sizeof(space) };

	return (void *)(recvmsg((int)(long)fd, &message, 0) < 0 ? -errno : (long)byte);
}

static void beside_receive(long timeout_ms)
{
	set_timeout(control[0], SO_RCVTIMEO, timeout_ms);
	pthread_t receiver = start_blocked(receive, control[0]);

	fill_and_empty();
	check_crowd(get_one);
	put(control[1], 'c');
	EQ(join(receiver), 'c');
}

/* While the table is full, such a receive ends as any other does. */
static void receive_while_full(long unused __attribute__((unused)))
{
	activate();
	fill_table();
	on_signal(SIGUSR1, ignore_signal, 0);
	set_timeout(control[0], SO_RCVTIMEO, 120);
	EQ(join(start(receive, control[0])), -EAGAIN);
	set_timeout(control[0], SO_RCVTIMEO, 0);
	pthread_t receiver = start_blocked(receive, control[0]);
	void *result;

	do
		pthread_kill(receiver, SIGUSR1), sleep_ms(5);
	while (pthread_tryjoin_np(receiver, &result));
	EQ(result, -EINTR);
	receiver = start_blocked(receive, control[0]);
	OK(shutdown(control[0], SHUT_RD));
	EQ(join(receiver), 0);
}

static void *await_notice(void *listener)
{
	ioctl((int)(long)listener, SECCOMP_IOCTL_NOTIF_RECV, &(struct seccomp_notif){ 0 });
	abort();
}

static void beside_ioctl(long unused __attribute__((unused)))
{
	struct sock_filter allow = BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);

	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	long listener =
		syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
			&(struct sock_fprog){ 1, &allow });

	need(listener >= 0, "seccomp's notifications");
	start_blocked(await_notice, listener);
	fill_and_empty();
	check_crowd(get_one);
}

static void after_large_ioctl(long polls)
{
	static int structure[2 * LIMIT];

	activate();
	EQ(ioctl(control[0], _IOR(0xfe, 1, structure), structure), -1);
	check_crowd(polls ? poll_and_get : get_one);
}

static void *read_by_ring(void *unused)
{
	struct io_uring_params p = { 0 };
	int ring = (int)syscall(SYS_io_uring_setup, 1, &p), rights = PROT_READ | PROT_WRITE;
	static char byte;

	need(ring >= 0, "io_uring");
	char *queues = mmap(NULL, 4096, rights, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	struct io_uring_sqe *entry = mmap(NULL, 4096, rights, MAP_SHARED, ring, IORING_OFF_SQES);

	*entry = (struct io_uring_sqe){
		.opcode = IORING_OP_READ, .fd = patterned_file(1), .addr = (long)&byte, .len = 1
	};
	__atomic_store_n((unsigned *)(queues + p.sq_off.tail), 1, __ATOMIC_RELEASE);
	EQ(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0), 1);
	put(control[1], 'r');
	for (;;)
		syscall(SYS_io_uring_enter, ring, 0, 2, IORING_ENTER_GETEVENTS, NULL, 0);
	return unused;
}

static void beside_file_ring(long unused __attribute__((unused)))
{
	start(read_by_ring, 0);
	EQ(get(control[0]), 'r');
	fill_and_empty();
	check_crowd(get_one);
}

static const struct {
	const char *name;
	void (*check)(long);
	long argument;
} cases[] = {
	{ "recvmsg", beside_receive, 0 },
	{ "timed recvmsg", beside_receive, 1000000 },
	{ "recvmsg at a full table", receive_while_full, 0 },
	{ "ioctl", beside_ioctl, 0 },
	{ "large ioctl, reads", after_large_ioctl, false },
	{ "large ioctl, polls", after_large_ioctl, true },
	{ "file ring", beside_file_ring, 0 },
};

static void check(long which)
{
	OK(close_range(3, ~0U, 0));
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ LIMIT, LIMIT }));
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, control));
	OK(pipe(ends));
	counter = open_kernel_thread_counter();
	cases[which].check(cases[which].argument);
}

int main(void)
{
	int failed = 0;

	for (int i = 0; i < LENGTH(cases); i++)
		failed |= fails_apart(cases[i].name, check, i);
	activate();
	return failed;
}
