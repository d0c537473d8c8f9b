/* Calls that wait for a socket, a pipe or an event. No thread in them needs a kernel thread. */
#include "crowd.h"

#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/sendfile.h>
#include <sys/timerfd.h>
#include <sys/uio.h>

enum { FILE_BYTES = 1 << 19, HIGH_NUMBER = 1500 };

static int file;

static void make_tcp(struct slot *s)
{
	tcp_pair(s->ends);
}

static void make_datagrams(struct slot *s)
{
	OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, s->ends));
}

static void make_full_datagrams(struct slot *s)
{
	make_datagrams(s);
	s->amount = fill(s->ends[1]);
}

static void make_full_stream(struct slot *s)
{
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, s->ends));
	s->amount = fill(s->ends[1]);
}

static void make_tcp_and_pipe(struct slot *s)
{
	tcp_pair(s->ends);
	OK(pipe(s->more));
}

static void make_two_pipes(struct slot *s)
{
	OK(pipe(s->ends));
	OK(pipe(s->more));
}

static void make_listener(struct slot *s)
{
	s->ends[0] = bound_to_loopback(SOCK_STREAM, &s->address);
	OK(listen(s->ends[0], 0));
}

static void connect_once(struct slot *s)
{
	s->ends[1] = OK(socket(AF_INET, SOCK_STREAM, 0));
	OK(connect(s->ends[1], &s->address, sizeof(s->address)));
}

static void accept_once(struct slot *s)
{
	s->more[0] = OK(accept(s->ends[0], NULL, NULL));
}

/* The kernel drops the next connection's first packet, and sends it again after a second. */
static void make_full_listener(struct slot *s)
{
	make_listener(s);
	connect_once(s);
	EQ(poll(&(struct pollfd){ s->ends[0], POLLIN, 0 }, 1, -1), 1);
	s->more[1] = OK(socket(AF_INET, SOCK_STREAM, 0));
}

static void connect_again(struct slot *s)
{
	FAILS(connect(s->more[1], &s->address, sizeof(s->address)), ECONNRESET);
}

static void abort_connect(struct slot *s)
{
	struct tcp_state {
		uint8_t state;
	} info = { 0 };

	while (info.state != TCP_SYN_SENT)
		OK(getsockopt(s->more[1], SOL_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }));
	OK(shutdown(s->more[1], SHUT_RDWR));
}

static void receive_all(struct slot *s)
{
	char bytes[2];
	struct iovec halves[] = { { bytes, 1 }, { bytes + 1, 1 } };
	struct msghdr message = { .msg_iov = halves, .msg_iovlen = 2 };

	EQ(s->index % 2 ? recv(s->ends[0], bytes, 2, MSG_WAITALL) :
			  recvmsg(s->ends[0], &message, MSG_WAITALL),
	   2);
}

static void write_twice(struct slot *s)
{
	write_byte(s);
	sched_yield();
	write_byte(s);
}

static void move_two_messages(struct slot *s, bool sending)
{
	struct iovec byte = { &(char){ 'x' }, 1 };
	struct mmsghdr messages[2] = { { .msg_hdr = { .msg_iov = &byte, .msg_iovlen = 1 } } };

	messages[1] = messages[0];
	EQ(sending ? sendmmsg(s->ends[1], messages, 2, 0) :
		     recvmmsg(s->ends[0], messages, 2, 0, NULL),
	   2);
}

static void receive_messages(struct slot *s)
{
	move_two_messages(s, false);
}

static void send_messages(struct slot *s)
{
	move_two_messages(s, true);
}

static void send_file(struct slot *s)
{
	EQ(sendfile(s->ends[1], file, &(off_t){ 0 }, FILE_BYTES), FILE_BYTES);
}

static void receive_file(struct slot *s)
{
	drain(s->ends[0], FILE_BYTES);
}

static void splice_byte(struct slot *s)
{
	EQ(splice(s->ends[0], NULL, s->more[1], NULL, 100, 0), 1);
}

static void tee_byte(struct slot *s)
{
	EQ(tee(s->ends[0], s->more[1], 100, 0), 1);
}

static void poll_pipe(struct slot *s)
{
	struct pollfd list[20];

	for (int i = 0; i < LENGTH(list); i++)
		list[i] = (struct pollfd){ s->ends[i > 0], POLLIN, 0 };
	EQ(s->index % 2 ? poll(list, 1, -1) : ppoll(list, LENGTH(list), NULL, NULL), 1);
}

static void select_high_number(struct slot *s)
{
	uint64_t set[(HIGH_NUMBER + CROWD) / 64 + 1] = { 0 };
	int fd = s->more[0] = OK(dup2(s->ends[0], HIGH_NUMBER + s->index));

	set[fd / 64] = 1UL << fd % 64;
	EQ(select(fd + 1, (fd_set *)set, NULL, NULL, NULL), 1);
	EQ(set[fd / 64], 1UL << fd % 64);
}

static void wait_in_epoll(struct slot *s)
{
	struct epoll_event event = { .events = EPOLLIN };

	s->more[0] = OK(epoll_create1(0));
	OK(epoll_ctl(s->more[0], EPOLL_CTL_ADD, s->ends[0], &event));
	EQ(epoll_wait(s->more[0], &event, 1, -1), 1);
}

static void make_counter(struct slot *s)
{
	s->ends[0] = OK(s->index % 2 ? eventfd(0, 0) : timerfd_create(CLOCK_MONOTONIC, 0));
}

static void read_counter(struct slot *s)
{
	eventfd_t value;

	OK(eventfd_read(s->ends[0], &value));
	EQ(value, 1);
}

static void raise_counter(struct slot *s)
{
	const struct itimerspec soon = { .it_value = { 0, 1 } };

	OK(s->index % 2 ? eventfd_write(s->ends[0], 1) :
			  timerfd_settime(s->ends[0], 0, &soon, NULL));
}

int main(void)
{
	static const struct kind kinds[] = {
		KIND(make_tcp, read_byte, write_byte),
		KIND(make_datagrams, read_byte, write_byte),
		KIND(make_pipe, read_byte, write_byte),
		KIND(make_full_stream, write_byte, make_room),
		KIND(make_full_datagrams, write_byte, make_room),
		KIND(make_full_pipe, write_byte, make_room),
		KIND(make_tcp, receive_all, write_twice),
		KIND(make_datagrams, receive_messages, write_twice),
		KIND(make_full_datagrams, send_messages, make_room),
		KIND(make_listener, accept_once, connect_once),
		KIND(make_full_listener, connect_again, abort_connect),
		KIND(make_tcp, send_file, receive_file),
		KIND(make_tcp_and_pipe, splice_byte, write_byte),
		KIND(make_two_pipes, tee_byte, write_byte),
		KIND(make_pipe, poll_pipe, write_byte),
		KIND(make_pipe, select_high_number, write_byte),
		KIND(make_pipe, wait_in_epoll, write_byte),
		KIND(make_counter, read_counter, raise_counter),
	};

	raise_descriptor_limit();
	activate();
	file = patterned_file(FILE_BYTES);
	for (int i = 0; i < LENGTH(kinds); i++)
		run_crowd(&kinds[i], false);
}
