/* A blocking write that the socket takes only in part sends the rest to the same file, though its
 * fd is closed or replaced as soon as the first bytes arrive. */
#include "check.h"

#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

enum { PAIRS = 2, ROUNDS = 150, ROOM = 200 * 1024, LENGTH = 4 * ROOM };
enum { FIRST_FD = 100 }; /* clear of the numbers that the other pair is given */
enum { DUP2, CLOSE, CLOSE_RANGE, WAYS };

static atomic_int rounds_begun[PAIRS], rounds_ended[PAIRS];

/* Without a sleep, so that both threads of a pair stay on CPUs. */
static void await(atomic_int *rounds, int round)
{
	while (*rounds <= round)
		sched_yield();
}

static void *write_rounds(void *index)
{
	long pair = (long)index;
	int fd = FIRST_FD + (int)pair;
	char *text = mmap(NULL, LENGTH, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (int round = 0; round < ROUNDS; round++) {
		OK(madvise(text, LENGTH, MADV_DONTNEED)); /* faults draw the first part out */
		await(&rounds_begun[pair], round);
		EQ(round % 2 ? write(fd, text, LENGTH) : send(fd, text, LENGTH, 0), LENGTH);
		rounds_ended[pair]++;
	}
	return NULL;
}

/* Returns the peer of a socket that only `fd` keeps open, and that has been used before. */
static int connect_at(int fd)
{
	int ends[2];

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	OK(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){ ROOM }, sizeof(int)));
	EQ(dup2(ends[0], fd), fd);
	OK(close(ends[0]));
	put(fd, 'x');
	EQ(get(ends[1]), 'x');
	return ends[1];
}

static void await_first_bytes(int peer)
{
	for (int unread = 0, looks = 1; !unread; looks++) {
		OK(ioctl(peer, FIONREAD, &unread));
		if (!unread && looks % 64 == 0)
			sched_yield();
	}
}

static void replace(int fd, int other, int way)
{
	if (way == DUP2) {
		EQ(dup2(other, fd), fd);
		return;
	}
	OK(way == CLOSE ? close(fd) : syscall(SYS_close_range, fd, fd, 0));
	EQ(fcntl(other, F_DUPFD, fd), fd);
}

static long count_until_end(int fd)
{
	char heard[16 * 1024];
	long total = 0;

	for (long more; (more = OK(read(fd, heard, sizeof(heard))));)
		total += more;
	return total;
}

static void *close_rounds(void *index)
{
	long pair = (long)index;
	int fd = FIRST_FD + (int)pair;
	pthread_t writer = start(write_rounds, pair);

	for (int round = 0; round < ROUNDS; round++) {
		int peer = connect_at(fd), other[2];

		OK(socketpair(AF_UNIX, SOCK_STREAM, 0, other));
		rounds_begun[pair]++;
		await_first_bytes(peer);
		replace(fd, other[0], round % WAYS);
		EQ(count_until_end(peer), LENGTH);
		await(&rounds_ended[pair], round);
		OK(close(fd));
		OK(close(other[0]));
		EQ(count_until_end(other[1]), 0);
		OK(close(other[1]));
		OK(close(peer));
	}
	join(writer);
	return NULL;
}

int main(void)
{
	run_threads(PAIRS, close_rounds);
}
