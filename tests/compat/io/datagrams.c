/* Datagrams keep their bounds, and every wait for one ends when the kernel's would. */
#include "files.h"

#include <sys/un.h>

static struct sockaddr_un receiver_address;
static socklen_t receiver_size = sizeof(receiver_address);

static void *receive(void *fd)
{
	long got = recv((int)(long)fd, &(char){ 0 }, 1, MSG_TRUNC);

	return (void *)(got < 0 ? -errno : got);
}

static void *send_to_receiver(void *fd)
{
	return (void *)sendto((int)(long)fd, "x", 1, 0, &receiver_address, receiver_size);
}

static void check_bounds_and_errors(void)
{
	struct sockaddr_in address;
	int fd = bound_to_loopback(SOCK_DGRAM, &address), peer = OK(socket(AF_INET, SOCK_DGRAM, 0));

	OK(connect(peer, &address, sizeof(address)));
	for (int length = 0; length <= 5; length += 5) {
		pthread_t reader = start_blocked(receive, fd);

		EQ(write(peer, "12345", length), length);
		EQ(join(reader), length);
	}
	pthread_t reader = start_blocked(receive, peer);

	OK(close(fd));
	put(peer, 'x');
	EQ(join(reader), -ECONNREFUSED);
	reader = start_blocked(receive, peer);
	OK(shutdown(peer, SHUT_RD));
	EQ(join(reader), 0);
	EQ(receive((void *)(long)peer), 0);
	FAILS(recv(peer, &(char){ 0 }, 1, MSG_DONTWAIT), EAGAIN);
}

static void check_full_receiver(void)
{
	int receiver = OK(socket(AF_UNIX, SOCK_DGRAM, 0)), sender;

	OK(bind(receiver, &(struct sockaddr){ .sa_family = AF_UNIX }, sizeof(sa_family_t)));
	OK(getsockname(receiver, &receiver_address, &receiver_size));
	for (bool full = false; !full; OK(close(sender))) {
		sender = OK(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0));
		full = (long)send_to_receiver((void *)(long)sender) < 0;
	}
	pthread_t writer = start_blocked(send_to_receiver, OK(socket(AF_UNIX, SOCK_DGRAM, 0)));

	EQ(get(receiver), 'x');
	EQ(join(writer), 1);
}

static void check_batches(void)
{
	struct iovec room = { (char[8]){ 0 }, 8 };
	struct mmsghdr batch[3];
	struct timespec span = { 100, 0 };
	int ends[2];

	for (int i = 0; i < LENGTH(batch); i++)
		batch[i] = (struct mmsghdr){ .msg_hdr = { .msg_iov = &room, .msg_iovlen = 1 } };
	OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
	EQ(sendmmsg(ends[1], batch, 3, 0), 3);
	EQ(recvmmsg(ends[0], batch, 3, 0, &(struct timespec){ 0, 0 }), 1);
	EQ(recvmmsg(ends[0], batch, 3, MSG_WAITFORONE, &span), 2);
	EQ(batch[1].msg_len, 8);
	EQ(span.tv_sec <= 100 && span.tv_sec > 50, true);
	FAILS(recvmmsg(ends[0], batch, 3, 0, &(struct timespec){ -1, 0 }), EINVAL);
	FAILS(recvmmsg(ends[0], batch, 3, MSG_DONTWAIT, NULL), EAGAIN);
	set_timeout(ends[0], SO_RCVTIMEO, 20);
	FAILS(recvmmsg(ends[0], batch, 3, 0, NULL), EAGAIN);
	put(ends[1], 'x');
	EQ(recvmmsg(ends[0], batch, 3, 0, NULL), 1);
}

int main(void)
{
	activate();
	check_bounds_and_errors();
	check_full_receiver();
	check_batches();
}
