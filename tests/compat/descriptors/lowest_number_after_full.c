/* While one thread fills and empties the table, another always gets the lowest free number. Waits
 * are cheap again afterwards, though an accept has waited all along. */
#include "../io/files.h"

enum { LIMIT = 128, ROUNDS = 150, CROWD = 100 };

static atomic_bool is_over;
static int lowest, listener, ends[2];

static void *use_lowest(void *by_open)
{
	while (!is_over) {
		EQ(by_open ? open("/dev/null", O_RDONLY) : dup(0), lowest);
		OK(close(lowest));
	}
	return NULL;
}

static void *accept_one(void *unused __attribute__((unused)))
{
	return (void *)OK(accept(listener, NULL, NULL));
}

/* It takes no number that a waiting accept may hold. */
static void fill_and_empty(void)
{
	for (int fd = lowest + 2; fd < LIMIT; fd++)
		EQ(dup2(0, fd), fd);
	for (int fd = lowest + 2; fd < LIMIT; fd++)
		OK(close(fd));
}

static void check_recovery(void)
{
	struct sockaddr_in address;
	pthread_t readers[CROWD];
	int client = OK(socket(AF_INET, SOCK_STREAM, 0));

	listener = bound_to_loopback(SOCK_STREAM, &address);
	OK(listen(listener, 1));
	OK(pipe(ends));
	lowest = ends[1] + 1;
	pthread_t acceptor = start_blocked(accept_one, 0);

	fill_and_empty();
	for (int i = 0; i < CROWD; i++) {
		OK(close(OK(dup(0))));
		readers[i] = start_blocked(get_one, ends[0]);
	}
	check_few_kernel_threads();
	for (int i = 0; i < CROWD; i++)
		put(ends[1], 'x');
	for (int i = 0; i < CROWD; i++)
		EQ(join(readers[i]), 'x');
	OK(connect(client, &address, sizeof(address)));
	join(acceptor);
}

int main(void)
{
	OK(close_range(3, ~0U, 0));
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ LIMIT, LIMIT }));
	lowest = 3;
	for (long by_open = 0; by_open < 2; by_open++) {
		is_over = false;
		pthread_t user = start(use_lowest, by_open);

		for (int i = 0; i < ROUNDS; i++)
			fill_and_empty();
		is_over = true;
		join(user);
	}
	check_recovery();
}
