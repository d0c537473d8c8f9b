/* After setgid and setuid, no thread that another process can see has the old ids: not one that is
 * waiting in the kernel, nor one that has written a file. */
#include "check.h"
#include <dirent.h>
#include <sys/file.h>

enum { NOBODY = 65534 };
static int ready[2];
static char *name;

static void *lock_waiter(void *arg)
{
	int fd = OK(open(name, O_RDWR));

	put(fd, 'x');
	OK(fsync(fd));
	put(ready[1], 'r');
	OK(flock(fd, LOCK_EX));
	return arg;
}

static int check_threads_of(pid_t process)
{
	char path[300], status[4096];
	int count = 0;

	snprintf(path, sizeof path, "/proc/%d/task", process);
	DIR *threads = opendir(path);

	for (struct dirent *entry; (entry = readdir(threads));) {
		snprintf(path, sizeof path, "%s/status", entry->d_name);
		int fd = entry->d_name[0] == '.' ? -1 : openat(dirfd(threads), path, O_RDONLY);
		long length = fd < 0 ? -1 : read(fd, status, sizeof status - 1);

		if (length <= 0)
			continue;
		status[length] = '\0';
		/* The kernel's io_uring workers keep their ids for anybody's ring, and work with
		 * those of each request. */
		if (strstr(status, "Name:\tiou-wrk"))
			continue;
		if (!strstr(status, "Uid:\t65534\t65534") || !strstr(status, "Gid:\t65534\t65534"))
			EQ(dprintf(2, "%.200s\n", status), 0);
		count++;
	}
	return count;
}

int main(void)
{
	if (geteuid() != 0)
		return puts("only root can change its ids"), 77;
	int lock = OK(mkstemp(name = temp_name())), changed[2];

	OK(flock(lock, LOCK_EX));
	OK(pipe(ready));
	OK(pipe(changed));
	pid_t child = OK(fork());

	if (child == 0) {
		pthread_t t = start(lock_waiter, 0);

		get(ready[0]);
		sleep_ms(10);
		OK(setgid(NOBODY));
		OK(setuid(NOBODY));
		put(changed[1], 'c');
		_exit((int)join(t));
	}
	get(changed[0]);
	CHECK(check_threads_of(child), >=, 2);
	OK(flock(lock, LOCK_UN));
	EQ(reap(child), 0);
}
