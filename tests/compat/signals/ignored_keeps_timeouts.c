/* Timeouts run out while another process keeps sending a signal that is ignored. They do so no
 * sooner for it, and no call fails with EINTR or returns before it has all that it waits for. */
#include "pester.h"
#include <linux/aio_abi.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

enum { SEMAPHORE, EVENTS, SOME_EVENTS, MASKED_EVENTS, LOW_WATER, BATCH, WAIT_ALL };
enum { SPLICE = WAIT_ALL + 1, SEND, CONNECT, KINDS };
/* The kernel may count its ticks from just before the next. */
enum { SPAN_MS = 100, TICK_MS = 10 };

static const struct timespec span = { 0, SPAN_MS * 1000000L };
static int semaphore, release[2];

static int timed(int fd, int option)
{
	OK(setsockopt(fd, SOL_SOCKET, option, &(struct timeval){ 0, SPAN_MS * 1000L },
		      sizeof(struct timeval)));
	return fd;
}

static void await_events(long kind, int writable)
{
	struct iocb request = { .aio_lio_opcode = IOCB_CMD_POLL,
				.aio_fildes = writable,
				.aio_buf = POLLOUT };
	struct io_event events[2];
	aio_context_t context = 0;

	OK(syscall(SYS_io_setup, 2, &context));
	if (kind == SOME_EVENTS)
		EQ(syscall(SYS_io_submit, context, 1, &(struct iocb *){ &request }), 1);
	EQ(syscall(kind == MASKED_EVENTS ? SYS_io_pgetevents : SYS_io_getevents, context, 2, 2,
		   events, &span, NULL),
	   kind == SOME_EVENTS);
}

static void connect_to_full(void)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	socklen_t size = sizeof(name);
	int listener = OK(socket(AF_UNIX, SOCK_STREAM, 0));

	OK(bind(listener, (struct sockaddr *)&name, sizeof(name.sun_family)));
	OK(getsockname(listener, (struct sockaddr *)&name, &size));
	OK(listen(listener, 0));
	FAILS(accept(timed(listener, SO_RCVTIMEO), NULL, NULL), EAGAIN);
	OK(connect(OK(socket(AF_UNIX, SOCK_STREAM, 0)), (struct sockaddr *)&name, size));
	FAILS(connect(timed(OK(socket(AF_UNIX, SOCK_STREAM, 0)), SO_SNDTIMEO),
		      (struct sockaddr *)&name, size),
	      EAGAIN);
}

static void *time_out(void *which)
{
	static char block[1 << 22];
	struct iovec part = { (char[2]){ 0 }, 2 };
	struct mmsghdr message = { .msg_hdr = { .msg_iov = &part, .msg_iovlen = 1 } };
	long kind = (long)which, began = now_ms();
	int ends[2], sink[2];

	/* Linux passes the signal on to the others while the main thread is making one. */
	if (gettid() != getpid())
		mask(SIG_BLOCK, SIGURG);
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	OK(pipe(sink));
	timed(ends[0], kind == SEND ? SO_SNDTIMEO : SO_RCVTIMEO);
	if (kind == LOW_WATER || kind == WAIT_ALL || kind == SEND)
		OK(setsockopt(ends[0], SOL_SOCKET, SO_RCVLOWAT, &(int){ 2 }, sizeof(int)));
	if (kind == WAIT_ALL)
		put(ends[1], 'a');
	if (kind == SEMAPHORE)
		FAILS(semtimedop(semaphore, &(struct sembuf){ .sem_op = -1 }, 1, &span), EAGAIN);
	else if (kind <= MASKED_EVENTS)
		await_events(kind, ends[1]);
	else if (kind == LOW_WATER)
		FAILS(read(ends[0], part.iov_base, 2), EAGAIN);
	else if (kind == BATCH)
		FAILS(recvmmsg(ends[0], &message, 1, 0, NULL), EAGAIN);
	else if (kind == WAIT_ALL)
		EQ(recv(ends[0], part.iov_base, 2, MSG_WAITALL), 1);
	else if (kind == SPLICE)
		FAILS(splice(ends[0], NULL, sink[1], NULL, 1, 0), EAGAIN);
	else if (kind == SEND)
		CHECK(OK(write(ends[0], block, sizeof(block))), <, sizeof(block));
	else
		connect_to_full();
	CHECK(now_ms() - began, >=, SPAN_MS - TICK_MS);
	return NULL;
}

static void time_out_in_turn(void)
{
	for (long kind = 0; kind < KINDS; kind++)
		time_out((void *)kind);
}

static void *keep_table(void *unused)
{
	get(release[0]);
	return unused;
}

int main(void)
{
	pid_t sender = start_pestering(SIGURG);

	semaphore = OK(semget(IPC_PRIVATE, 1, 0600));
	run_threads(KINDS, time_out);
	/* The kernel offers each signal to the main thread first, which now makes its own calls. */
	OK(setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 1));
	time_out_in_turn();
	OK(pipe(release));
	pthread_t sharer = start(keep_table, 0);

	OK(unshare(CLONE_FILES));
	time_out_in_turn();
	put(release[1], 'r');
	join(sharer);
	OK(semctl(semaphore, 0, IPC_RMID));
	stop_pestering(sender);
}
