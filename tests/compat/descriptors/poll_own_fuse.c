/* A thread can poll a FUSE file that another thread of the same process serves. The test suites
 * of FUSE libraries, and daemons that use their own mount, do so. */
#include "slowfs.h"
#include <stdatomic.h>

enum { ROUNDS = 5 };
static atomic_int readable;
static atomic_long handle, asked;

static void *server(void *arg)
{
	for (struct request r;;) {
		OK(poll(&(struct pollfd){ .fd = slowfs_device, .events = POLLIN }, 1, -1));
		if (slowfs_next(&r) != FUSE_POLL)
			continue;
		if (r.poll.flags & FUSE_POLL_SCHEDULE_NOTIFY)
			handle = r.poll.kh;
		struct fuse_poll_out answer = { .revents = readable ? POLLIN : 0 };
		slowfs_reply(r.head.unique, 0, &answer, sizeof answer);
		asked++;
	}
	return arg;
}

static void *watcher(void *fd)
{
	struct pollfd file = { .fd = (long)fd, .events = POLLIN };
	EQ(poll(&file, 1, -1), 1);
	EQ(file.revents, POLLIN);
	return NULL;
}

int main(void)
{
	slowfs_mount();
	start(server, 0);
	int fd = OK(open(slowfs_file, O_RDONLY));
	for (int round = 0; round < ROUNDS; round++) {
		readable = 0;
		asked = 0;
		pthread_t t = start(watcher, fd);
		while (!asked || !handle)
			sleep_ms(1);
		sleep_ms(20);
		readable = 1;
		struct fuse_notify_poll_wakeup_out wake = { .kh = handle };
		slowfs_reply(0, FUSE_NOTIFY_POLL, &wake, sizeof wake);
		join(t);
	}
	OK(close(fd)); /* while there is still a server to hear of it */
}
