/* Calls heed the length of the descriptor table, and its limit as that goes down and up. */
#include "../io/files.h"

enum { LOW = 100, FIRST = 200, HIGH = 700 };

static int from[2], to[2];

static void set_limit(int limit)
{
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit, HIGH }));
}

/* The kernel does not look at bits past the end of its table. */
static void check_select_past_table(void)
{
	fd_set set;

	FD_ZERO(&set);
	FD_SET(from[1], &set);
	FD_SET(FD_SETSIZE - 1, &set);
	EQ(select(FD_SETSIZE, NULL, &set, NULL, NULL), 1);
	FD_SET(to[1] + 1, &set);
	FAILS(select(FD_SETSIZE, NULL, &set, NULL, NULL), EBADF);
}

static void check_limit(int limit)
{
	struct sockaddr_in address;
	int listener = bound_to_loopback(SOCK_STREAM, &address);
	pthread_t reader = start_blocked(get_one, from[0]);

	OK(listen(listener, 1));
	set_limit(limit);
	for (int fd = listener + 1; fd < limit; fd++)
		EQ(dup(2), fd);
	FAILS(dup(2), EMFILE);
	FAILS(accept(listener, NULL, NULL), EMFILE);
	put(from[1], 'x');
	EQ(join(reader), 'x');
	OK(close_range(listener, ~0U, 0));
}

static void *splice_one(void *unused __attribute__((unused)))
{
	return (void *)splice(from[0], NULL, to[1], NULL, 1, 0);
}

/* Sandboxes do this. poll then fails, but other waits do not. */
static void check_limit_of_zero(void)
{
	set_limit(0);
	pthread_t splicer = start(splice_one, 0);

	settle();
	put(from[1], 'x');
	EQ(join(splicer), 1);
	EQ(get(to[0]), 'x');
}

int main(void)
{
	OK(close_range(3, ~0U, 0));
	set_limit(FIRST);
	activate();
	OK(pipe(from));
	OK(pipe(to));
	check_select_past_table();
	check_limit(LOW);
	check_limit(FIRST);
	check_limit(HIGH);
	check_limit(LOW);
	check_limit_of_zero();
}
