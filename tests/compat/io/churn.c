/* While one thread keeps taking every free number and giving it back, and replaces the numbers that
 * others are blocked on, no byte is lost and no wait is forgotten. */
#include "files.h"

enum { LIMIT = 200, PAIRS = 16, TURNS = 1500, FIRST_FREE = 100 };

static int pairs[PAIRS][2], spares[PAIRS], file;
static _Atomic int finished;

static void *converse(void *index)
{
	int side = (int)((long)index % 2), fd = pairs[(long)index / 2][side];

	for (int turn = 0; turn < TURNS; turn++) {
		if (side)
			put(fd, pattern(turn));
		if (side && turn % 3 == 0)
			EQ(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, -1), 1);
		EQ(get(fd), pattern(turn));
		if (!side)
			put(fd, pattern(turn));
		if (turn % 500 == 0)
			OK(fdatasync(file));
	}
	finished++;
	return NULL;
}

static void *churn(void *unused)
{
	for (int round = 0; finished < 2 * PAIRS; round++) {
		for (int i = 0; i < PAIRS; i++)
			EQ(dup2(spares[i], pairs[i][0]), pairs[i][0]);
		sched_yield();
		if (round % 2) {
			for (int fd = LIMIT - 1; fd >= FIRST_FREE; fd--)
				EQ(dup2(file, fd), fd);
		} else {
			for (int fd = FIRST_FREE; fd < LIMIT; fd++)
				EQ(fcntl(file, F_DUPFD, FIRST_FREE), fd);
		}
		OK(close_range(FIRST_FREE, ~0U, 0));
		sleep_ms(1);
	}
	return unused;
}

int main(void)
{
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ LIMIT, LIMIT }));
	file = patterned_file(1);
	for (int i = 0; i < PAIRS; i++) {
		OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pairs[i]));
		spares[i] = OK(dup(pairs[i][0]));
	}
	pthread_t churner = start(churn, 0);

	run_threads(2 * PAIRS, converse);
	join(churner);
}
