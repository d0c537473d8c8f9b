/* Input reaches a waiting reader, whoever began to wait before it and cannot take it. */
#include "../io/files.h"

#include <sys/mman.h>

enum { PAGE = 4096 };

static int copies[2];

static void *copy_one(void *fd)
{
	return (void *)tee((int)(long)fd, copies[1], 1, 0);
}

static void check_behind_tee(void)
{
	int ends[2];

	OK(pipe(ends));
	OK(pipe(copies));
	fill(copies[1]);
	start_blocked(copy_one, ends[0]);
	pthread_t reader = start_blocked(get_one, ends[0]);

	put(ends[1], 'x');
	EQ(join(reader), 'x');
}

static void *peek_one(void *fd)
{
	return (void *)recv((int)(long)fd, &(char){ 0 }, 1, MSG_PEEK);
}

static void check_behind_peek_at_offset(void)
{
	int ends[2];

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	set_option(ends[0], SO_PEEK_OFF, 5);
	start_blocked(peek_one, ends[0]);
	pthread_t reader = start_blocked(get_one, ends[0]);

	put(ends[1], 'x');
	EQ(join(reader), 'x');
}

static void *read_into_nothing(void *fd)
{
	return (void *)read((int)(long)fd,
			    mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
}

static void check_behind_fault(void)
{
	int ends[2];

	OK(pipe(ends));
	start_blocked(read_into_nothing, ends[0]);
	pthread_t reader = start_blocked(get_one, ends[0]);

	put(ends[1], 'x');
	EQ(join(reader), 'x');
}

static void *splice_one(void *fd)
{
	return (void *)(long)(splice((int)(long)fd, NULL, copies[1], NULL, 1, 0) < 0 ? errno : 0);
}

/* It waits for the pipe first, and so learns that the pipe is broken. */
static void check_splice_from_quiet_socket(void)
{
	int ends[2];

	tcp_pair(ends);
	OK(pipe(copies));
	fill(copies[1]);
	pthread_t splicer = start_blocked(splice_one, ends[0]);

	OK(close(copies[0]));
	EQ(join(splicer), EPIPE);
}

int main(void)
{
	activate();
	signal(SIGPIPE, SIG_IGN);
	check_behind_tee();
	check_behind_peek_at_offset();
	check_behind_fault();
	check_splice_from_quiet_socket();
}
