/* A number that the program has not opened is not open, whichever call asks. */
#include "files.h"

#include <sys/epoll.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

/* weft's own descriptors begin a little above the usual limit. */
enum { FIRST_FREE = 8, USUAL_LIMIT = 1024, LIMIT = 3000 };

static void check_closed(int fd, int epoll)
{
	static const char *const folders[] = { "/proc/self/fd", "/proc/self/fdinfo", "/dev/fd",
					       "/proc/thread-self/fd" };
	struct stat status;
	char path[64];

	FAILS(fstat(fd, &status), EBADF);
	FAILS(syscall(SYS_fstat, fd, &status), EBADF);
	FAILS(fstatfs(fd, &(struct statfs){ 0 }), EBADF);
	FAILS(openat(fd, "name", O_RDONLY), EBADF);
	FAILS(unlinkat(fd, "name", 0), EBADF);
	FAILS(unlinkat(fd, "/proc/self/missing/name", 0), ENOENT); /* it needs no directory */
	FAILS(mkdirat(fd, "name", 0700), EBADF);
	FAILS(symlinkat("target", fd, "name"), EBADF);
	FAILS(renameat(AT_FDCWD, "missing", fd, "name"), EBADF);
	FAILS(fchownat(fd, "", -1, -1, AT_EMPTY_PATH), EBADF);
	FAILS(futimens(fd, NULL), EBADF);
	FAILS(read(fd, path, 8), EBADF);
	FAILS(write(fd, path, 8), EBADF);
	FAILS(send(fd, path, 8, 0), EBADF);
	FAILS(lseek(fd, 0, SEEK_CUR), EBADF);
	FAILS(fsync(fd), EBADF);
	FAILS(listen(fd, 1), EBADF);
	FAILS(sendfile(1, fd, NULL, 1), EBADF);
	FAILS(dup(fd), EBADF);
	FAILS(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ 0 }), EBADF);
	FAILS(epoll_wait(fd, &(struct epoll_event){ 0 }, 1, 0), EBADF);
	FAILS(close(fd), EBADF);
	EQ(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, -1), 1);
	for (int i = 0; i < LENGTH(folders); i++) {
		snprintf(path, sizeof(path), "%s/%d", folders[i], fd);
		FAILS(lstat(path, &status), ENOENT);
		FAILS(open(path, O_RDONLY), ENOENT);
		FAILS(readlink(path, &(char){ 0 }, 1), ENOENT);
	}
}

static void check_likely_numbers(int epoll)
{
	for (int fd = USUAL_LIMIT; fd < USUAL_LIMIT + 40; fd++)
		check_closed(fd, epoll);
	for (int fd = LIMIT - 40; fd < LIMIT + 40; fd++)
		check_closed(fd, epoll);
}

static void check_poll_of_all(void)
{
	static struct pollfd all[LIMIT - FIRST_FREE];

	for (int i = 0; i < LENGTH(all); i++)
		all[i] = (struct pollfd){ FIRST_FREE + i, POLLIN | POLLOUT, 0 };
	EQ(poll(all, LENGTH(all), 0), LENGTH(all));
	for (int i = 0; i < LENGTH(all); i++)
		EQ(all[i].revents, POLLNVAL);
}

/* The kernel reads no further than its table is long, so the set may be shorter than the count. */
static void check_select_of_limit(const int ends[2])
{
	struct {
		fd_set set;
		char beyond[LIMIT / 8];
	} memory;

	memset(&memory, 0xff, sizeof(memory));
	FD_ZERO(&memory.set);
	FD_SET(ends[1], &memory.set);
	EQ(select(LIMIT, NULL, &memory.set, NULL, NULL), 1);
	for (int i = 0; i < LENGTH(memory.beyond); i++)
		EQ(memory.beyond[i], -1);
}

/* A call on a closed number goes on, even when every other number is then taken in turn. */
static void check_call_outlives_number(int epoll)
{
	int ends[2];

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	pthread_t reader = start_blocked(get_one, ends[0]);

	OK(close(ends[0]));
	check_likely_numbers(epoll);
	for (int fd = LIMIT - 1; fd >= LIMIT - 200; fd--)
		EQ(dup2(epoll, fd), fd);
	OK(close_range(FIRST_FREE, ~0U, 0));
	put(ends[1], 'x');
	EQ(join(reader), 'x');
	EQ(read(ends[1], &(char){ 0 }, 1), 0);
}

int main(void)
{
	struct stat before, after;
	int ends[2];

	OK(close_range(3, ~0U, 0));
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ LIMIT, LIMIT }));
	int epoll = OK(epoll_create1(0));

	OK(pipe(ends));
	OK(stat("/proc/self/fd", &before));
	activate();
	OK(stat("/proc/self/fd", &after));
	EQ(after.st_size, before.st_size);
	check_likely_numbers(epoll);
	check_poll_of_all();
	check_select_of_limit(ends);
	check_call_outlives_number(epoll);
}
