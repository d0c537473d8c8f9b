/* To shut down a shared Unix socket on which nobody can be waiting costs nothing for each writer
 * that waits on another. */
#include "../io/files.h"
#include "steps.h"

enum { MANY = 400, TRIES = 20 };

static void *write_more(void *fd)
{
	put((int)(long)fd, 'x');
	abort();
}

static void add_writers(int count)
{
	for (int ends[2]; count; count--) {
		pid_t id;

		OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
		set_option(ends[0], SO_SNDBUF, 1);
		fill(ends[0]);
		start_with_id(write_more, ends[0], &id);
		await_sleep(id);
	}
}

static void shut_down(long fd)
{
	OK(shutdown((int)fd, SHUT_WR) | shutdown((int)fd, SHUT_RD));
}

int main(void)
{
	int ends[2];

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	add_writers(MANY);
	CHECK(fewest_steps(TRIES, shut_down, ends[0]), <, 2 * MANY);
}
