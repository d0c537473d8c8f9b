/* A waiting call goes on with its files when their descriptors are closed and reused, whether or
 * not the table is full. */
#include "../io/files.h"

#include <sys/sendfile.h>

enum { LIMIT = 128, LARGE = 1 << 20 };

static int from[2], to[2], zeros;
static bool at_full_table;

static void replace(int fd)
{
	while (at_full_table && dup(zeros) >= 0)
		continue;
	OK(close(fd));
	EQ(fcntl(zeros, F_DUPFD, fd), fd);
}

static void *write_large(void *bytes)
{
	return (void *)write(to[1], bytes, LARGE);
}

static void check_write(long to_socket)
{
	if (to_socket)
		tcp_pair(to);
	else
		OK(pipe(to));
	char *bytes = patterned(LARGE);
	pthread_t writer = start_blocked(write_large, (long)bytes);

	replace(to[1]);
	expect_pattern(to[0], 0, LARGE);
	EQ(join(writer), LARGE);
	EQ(read(to[0], bytes, 1), 0);
	free(bytes);
}

static void *splice_one(void *unused __attribute__((unused)))
{
	return (void *)splice(from[0], NULL, to[1], NULL, 1, 0);
}

static void check_splice(long closes_source)
{
	OK(pipe(from));
	OK(pipe(to));
	pthread_t splicer = start_blocked(splice_one, 0);

	replace(closes_source ? from[0] : to[1]);
	put(from[1], 'x');
	EQ(join(splicer), 1);
	EQ(get(to[0]), 'x');
}

static void *send_file(void *file)
{
	return (void *)sendfile(to[1], (int)(long)file, &(off_t){ 0 }, LARGE);
}

static void check_sendfile(long closes_source)
{
	int file = patterned_file(LARGE);

	tcp_pair(to);
	pthread_t sender = start_blocked(send_file, file);

	replace(closes_source ? file : to[1]);
	expect_pattern(to[0], 0, LARGE);
	EQ(join(sender), LARGE);
}

static void check_fifo(long writes)
{
	char *name = temp_name(), *bytes = patterned(LARGE);

	OK(close(OK(mkstemp(name))));
	OK(unlink(name));
	OK(mkfifo(name, 0600));
	to[0] = OK(open(name, O_RDWR));
	to[1] = OK(open(name, O_RDWR));
	OK(unlink(name));
	pthread_t caller =
		writes ? start_blocked(write_large, (long)bytes) : start_blocked(get_one, to[1]);

	replace(to[1]);
	if (writes)
		expect_pattern(to[0], 0, LARGE);
	else
		put(to[0], 'x');
	EQ(join(caller), writes ? LARGE : 'x');
	free(bytes);
	free(name);
}

int main(void)
{
	void (*const checks[])(long) = { check_write, check_splice, check_sendfile, check_fifo };

	OK(close_range(3, ~0U, 0));
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ LIMIT, LIMIT }));
	zeros = OK(open("/dev/zero", O_RDWR));
	activate();
	for (int i = 0; i < 4 * LENGTH(checks); i++) {
		at_full_table = i & 2;
		checks[i / 4](i & 1);
		OK(close_range(zeros + 1, ~0U, 0));
	}
}
