/* A call that outlives its descriptor drops no record lock when it ends, as a last close would. */
#include "../io/files.h"

#include <sys/sendfile.h>

enum { LARGE = 1 << 20 };

static int ends[2];

static void take_lock(int fd)
{
	OK(fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_RDLCK }));
}

/* The open file's own locks conflict with the process's. */
static void check_locked(int fd)
{
	struct flock range = { .l_type = F_WRLCK };

	OK(fcntl(fd, F_OFD_GETLK, &range));
	EQ(range.l_type, F_RDLCK);
}

static void *send_file(void *file)
{
	return (void *)sendfile(ends[1], (int)(long)file, &(off_t){ 0 }, LARGE);
}

static void check_file(void)
{
	int file = patterned_file(LARGE), copy = OK(dup(file));

	tcp_pair(ends);
	pthread_t sender = start_blocked(send_file, copy);

	OK(close(copy));
	take_lock(file);
	expect_pattern(ends[0], 0, LARGE);
	EQ(join(sender), LARGE);
	check_locked(file);
}

static void check_pipe(void)
{
	OK(pipe(ends));
	int copy = OK(dup(ends[0]));
	pthread_t reader = start_blocked(get_one, copy);

	OK(close(copy));
	take_lock(ends[0]);
	put(ends[1], 'x');
	EQ(join(reader), 'x');
	check_locked(ends[0]);
}

int main(void)
{
	activate();
	check_file();
	check_pipe();
	check_pipe(); /* now that the process is known to lock pipes */
}
