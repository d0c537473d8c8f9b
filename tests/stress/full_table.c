/* full_table.c - keeps the descriptor table nearly full while the scenarios run, and adds those
 * scenarios that only a full table makes hard. EMFILE and MSG_CTRUNC are Linux's answers there, and
 * expected. A byte, lock or descriptor that is lost, or reaches the wrong file, is a fault. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "stress.h"

/* The lowest limit is more than the scenarios of a round can hold, so the ballast never runs out.
 */
enum { LOWEST_LIMIT = 128, HARD_LIMIT = 256, MOST_FREED = 4, MOST_COPIES = 6 };

/* Each piece holds a tag, which nobody else may read or add to. */
static struct {
	struct piece {
		int ends[2]; /* a socket pair, or an eventfd and -1 */
		uint64_t tag;
	} pieces[HARD_LIMIT];
	int count;
	struct random random;
	pthread_t thread;
	_Atomic bool stop;
} ballast;

static uint64_t new_tag(struct random *random)
{
	return 1 + random_below(random, 1 << 30);
}

static void check_tag(int fd, uint64_t tag)
{
	uint64_t found[2];

	REQUIRE(read(fd, found, sizeof(found)) == sizeof(tag) && found[0] == tag);
}

static bool add_piece(bool pair)
{
	struct piece piece = { { -1, -1 }, new_tag(&ballast.random) };

	if (pair && !socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, piece.ends))
		REQUIRE(write(piece.ends[1], &piece.tag, sizeof(piece.tag)) == sizeof(piece.tag));
	else
		piece = (struct piece){ { eventfd(piece.tag, EFD_NONBLOCK), -1 }, piece.tag };
	REQUIRE(piece.ends[0] >= 0 || errno == EMFILE);
	if (piece.ends[0] >= 0)
		ballast.pieces[ballast.count++] = piece;
	return piece.ends[0] >= 0;
}

/* Returns how many numbers that frees. */
static int drop_piece(void)
{
	REQUIRE(ballast.count > 0);

	struct piece *place = &ballast.pieces[random_below(&ballast.random, ballast.count)];
	const struct piece piece = *place;

	*place = ballast.pieces[--ballast.count];
	check_tag(piece.ends[0], piece.tag);
	REQUIRE(!close(piece.ends[0]) && (piece.ends[1] < 0 || !close(piece.ends[1])));
	return piece.ends[1] < 0 ? 1 : 2;
}

static void fill(void)
{
	while (add_piece(random_below(&ballast.random, 2)))
		continue;
}

static void *shift_ballast(void *unused)
{
	while (!ballast.stop) {
		for (int i = random_below(&ballast.random, MOST_FREED); i >= 0; i--)
			drop_piece();
		usleep(random_below(&ballast.random, 200));
		fill();
		usleep(random_below(&ballast.random, 1000));
	}
	return unused;
}

struct parcel {
	struct msghdr header;
	struct iovec vector;
	uint64_t tag;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static void parcel_init(struct parcel *p)
{
	*p = (struct parcel){ .vector = { &p->tag, sizeof(p->tag) } };
	p->header = (struct msghdr){ .msg_iov = &p->vector,
				     .msg_iovlen = 1,
				     .msg_control = p->control,
				     .msg_controllen = sizeof(p->control) };
}

static void send_descriptor(int socket, uint64_t tag)
{
	int fd = WITH_ROOM(eventfd(tag, EFD_NONBLOCK));
	struct parcel p;

	parcel_init(&p);
	p.tag = tag;
	*CMSG_FIRSTHDR(&p.header) = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(fd)),
						      .cmsg_level = SOL_SOCKET,
						      .cmsg_type = SCM_RIGHTS };
	memcpy(p.control + CMSG_LEN(0), &fd, sizeof(fd));
	REQUIRE(sendmsg(socket, &p.header, 0) == sizeof(tag) && !close(fd));
}

/* Returns the descriptor, or -1 if the table had no room for it. */
static int receive_descriptor(int socket, uint64_t tag)
{
	struct parcel p;
	int fd;

	parcel_init(&p);
	REQUIRE(recvmsg(socket, &p.header, 0) == sizeof(tag) && p.tag == tag);
	REQUIRE(!p.header.msg_controllen == !!(p.header.msg_flags & MSG_CTRUNC));
	if (!p.header.msg_controllen)
		return -1;
	memcpy(&fd, p.control + CMSG_LEN(0), sizeof(fd));
	check_tag(fd, tag);
	return fd;
}

enum { PARCELS = 40 };

static void *receive_parcels(void *socket)
{
	for (uint64_t tag = 1; tag <= PARCELS; tag++) {
		int fd = receive_descriptor((int)(long)socket, tag);

		REQUIRE(fd < 0 || !close(fd));
	}
	return NULL;
}

void scenario_passing(struct random *random)
{
	int fds[2];

	WITH_ROOM(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds));
	pthread_t receiver = start(receive_parcels, (void *)(long)fds[0]);

	for (uint64_t tag = 1; tag <= PARCELS; tag++) {
		send_descriptor(fds[1], tag);
		dawdle(random);
	}
	join(receiver);
	REQUIRE(!close(fds[0]) && !close(fds[1]));
}

/* Closing any descriptor of a file drops the process's record locks on it. Opening one must not. */
void scenario_record_lock(struct random *random)
{
	int fd = open_scratch_file(), copies[MOST_COPIES];
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	REQUIRE(!fcntl(fd, F_SETLKW, &(struct flock){ .l_type = F_WRLCK }));
	for (int i = 0; i < MOST_COPIES; i++) {
		struct flock rival = { .l_type = F_WRLCK };

		copies[i] = random_below(random, 2) ? WITH_ROOM(dup(fd)) :
						      WITH_ROOM(open(path, O_RDWR));
		REQUIRE(write(copies[i], "x", 1) == 1);
		dawdle(random);
		REQUIRE(!fcntl(fd, F_OFD_GETLK, &rival) && rival.l_pid == getpid());
	}
	for (int i = 0; i < MOST_COPIES; i++)
		REQUIRE(!close(copies[i]));
	REQUIRE(!close(fd));
}

/* With nobody else at work, every number that is freed can be had again, and no more. */
static void check_last_numbers(void)
{
	int fds[2], received[2 * MOST_FREED], room = 0;

	for (int freed = 0; freed < 3;)
		freed += drop_piece();
	REQUIRE(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds));
	for (int i = 0; i <= 2 * MOST_FREED; i++)
		send_descriptor(fds[1], i + 1);
	fill();
	for (int i = random_below(&ballast.random, MOST_FREED); i >= 0; i--)
		room += drop_piece();
	for (int i = 0; i < room; i++)
		REQUIRE((received[i] = receive_descriptor(fds[0], i + 1)) >= 0);
	REQUIRE(receive_descriptor(fds[0], room + 1) < 0);
	for (int i = 0; i < room; i++)
		REQUIRE(!close(received[i]));
	REQUIRE(!close(fds[0]) && !close(fds[1]));
}

void full_table_begin(struct random *random)
{
	int above_lowest = random_below(random, 2 * (HARD_LIMIT - LOWEST_LIMIT));
	struct rlimit limit = { LOWEST_LIMIT + above_lowest, HARD_LIMIT };

	/* glibc loads this to cancel a thread, and aborts if it cannot. */
	REQUIRE(dlopen("libgcc_s.so.1", RTLD_NOW));
	if (limit.rlim_cur > HARD_LIMIT) /* half of the time, there is nothing above the limit */
		limit.rlim_cur = HARD_LIMIT;
	REQUIRE(!setrlimit(RLIMIT_NOFILE, &limit));
	ballast.random = random_split(random);
	ballast.stop = false;
	fill();
	ballast.thread = start(shift_ballast, NULL);
}

void full_table_end(void)
{
	ballast.stop = true;
	join(ballast.thread);
	check_last_numbers();
	while (ballast.count)
		drop_piece();
}
