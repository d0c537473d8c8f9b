/* The program owns every descriptor number: it may close them all or dup2 onto any, new ones
 * take the lowest free number, and blocking calls keep working throughout. */
#include "check.h"
#include <dirent.h>
#include <sys/resource.h>

static void *late_writer(void *fd)
{
	sleep_ms(10);
	put((long)fd, 'x');
	return NULL;
}

static void blocking_read(int from, int to)
{
	pthread_t t = start(late_writer, to);
	EQ(get(from), 'x');
	join(t);
}

static void *test(void *arg)
{
	int ends[2], listed = 0;
	struct rlimit limit;
	OK(getrlimit(RLIMIT_NOFILE, &limit));
	int top = limit.rlim_cur < 65536 ? limit.rlim_cur : 65536;
	OK(pipe(ends));
	blocking_read(ends[0], ends[1]);

	OK(close_range(3, ~0U, 0));
	OK(pipe(ends));
	EQ(ends[0], 3);
	EQ(ends[1], 4);
	blocking_read(3, 4);
	for (int fd = 5; fd < top; fd++)
		FAILS(fcntl(fd, F_GETFD), EBADF);
	DIR *dir = opendir("/proc/self/fd");
	for (struct dirent *entry; (entry = readdir(dir));)
		listed += atoi(entry->d_name) >= 3;
	EQ(listed, 3); /* the pipe and the directory */
	closedir(dir);

	for (int fd = 5; fd < top; fd++)
		EQ(dup2(3, fd), fd);
	blocking_read(top - 1, 4);
	for (int fd = 5; fd < top; fd++)
		OK(close(fd));
	for (int fd = 5; fd < top; fd++)
		EQ(dup(3), fd);
	blocking_read(top / 2, 4);
	return arg;
}

int main(void)
{
	join(start(test, 0));
}
