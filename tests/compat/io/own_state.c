/* A thread with its own descriptor table or credentials keeps them through calls that block, and
 * the other threads keep theirs. */
#include "files.h"

#include <sys/fsuid.h>

enum { LIMIT = 128, NOBODY = 65534 };

static int requests[2], replies[2], reused[2];
static pthread_barrier_t both;
static char fifo[256];

static void *answer(void *unused)
{
	EQ(poll(&(struct pollfd){ requests[0], POLLIN, 0 }, 1, -1), 1);
	put(replies[1], get(requests[0]));
	return unused;
}

static void *use_own_table(void *unused)
{
	OK(unshare(CLONE_FILES));
	OK(close_range(reused[0], ~0U, 0));
	int file = patterned_file(10);

	EQ(file, reused[0]); /* a socket for the others */
	expect_pattern(file, 0, 10);
	for (int fd = file + 1; fd < LIMIT; fd++)
		EQ(dup(replies[1]), fd);
	for (int turn = 0; turn < 10; turn++) {
		sleep_ms(2);
		pthread_barrier_wait(&both);
		join(start(answer, 0));
	}
	return unused;
}

static void check_own_table(void)
{
	OK(pipe(requests));
	OK(pipe(replies));
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, reused));
	pthread_barrier_init(&both, NULL, 2);
	pthread_t reader = start_blocked(get_one, reused[0]), apart = start(use_own_table, 0);

	for (int turn = 0; turn < 10; turn++) {
		pthread_barrier_wait(&both);
		put(requests[1], 'x');
		EQ(get(replies[0]), 'x');
	}
	join(apart);
	put(reused[1], 'y');
	EQ(join(reader), 'y');
}

static void *open_as_nobody(void *unused)
{
	setfsuid(NOBODY);
	FAILS(open(fifo, O_RDONLY), EACCES);
	return unused;
}

static void *open_as_root(void *unused __attribute__((unused)))
{
	return (void *)OK(open(fifo, O_RDONLY));
}

static void check_own_credentials(void)
{
	pthread_t readers[8];

	snprintf(fifo, sizeof(fifo), "%s/fifo", mkdtemp(temp_name()));
	OK(mkfifo(fifo, 0600));
	for (int i = 0; i < LENGTH(readers); i++) {
		readers[i] = start(open_as_root, 0);
		join(start(open_as_nobody, 0));
	}
	OK(open(fifo, O_WRONLY));
	for (int i = 0; i < LENGTH(readers); i++)
		join(readers[i]);
}

int main(void)
{
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ LIMIT, LIMIT }));
	check_own_table();
	if (!geteuid())
		check_own_credentials();
}
