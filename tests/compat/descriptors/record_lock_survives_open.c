/* Opening a file again never releases the process's fcntl locks on it, whatever number it gets.
 * SQLite opens a database once for each connection, and avoids close for just that reason. */
#include "skip.h"
#include <sys/resource.h>

static void *nothing(void *arg)
{
	return arg;
}

static void limit_files(rlim_t soft, rlim_t hard)
{
	need(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ soft, hard }) == 0,
	     "a higher descriptor limit");
}

static int others_are_kept_out(int fd)
{
	pid_t child = OK(fork());
	if (child == 0)
		_exit(fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) < 0);
	return reap(child);
}

/* A server raises its limit after a library has started a thread, or simply fills its table. */
static void open_many(long raises)
{
	char *name = temp_name();
	limit_files(1024, raises ? 2048 : 1024);
	join(start(nothing, 0));
	if (raises)
		limit_files(2048, 2048);
	int fd = OK(mkstemp(name)), last = fd;
	OK(fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK }));
	EQ(others_are_kept_out(fd), 1);
	while (last >= 0 && last < (raises ? 1100 : 1020))
		last = open(name, O_RDWR);
	OK(unlink(name));
	OK(last);
	EQ(others_are_kept_out(fd), 1);
}

int main(void)
{
	return fails_apart("raised limit", open_many, 1) |
	       fails_apart("last numbers", open_many, 0);
}
