/* A page fault on a slow FUSE file is not interrupted unless the program gets a signal. Cloud
 * storage mounts drop a download when it is, so a fault that is always interrupted never ends. */
#include "slowfs.h"
#include <stdatomic.h>

enum { DOWNLOAD_MS = 40, PAGES = 4, ENOUGH = 100 };
static atomic_int *dropped, done;

/* After ENOUGH dropped downloads it finishes them anyway, so that the case can end. */
static void serve(void)
{
	for (struct request r, next;;) {
		if (slowfs_next(&r) != FUSE_READ)
			continue;
		struct pollfd more = { .fd = slowfs_device, .events = POLLIN };
		if (*dropped < ENOUGH && OK(poll(&more, 1, DOWNLOAD_MS))) {
			EQ(slowfs_next(&next), FUSE_INTERRUPT);
			++*dropped;
			slowfs_reply(r.head.unique, -EINTR, NULL, 0);
		} else {
			slowfs_reply_page(&r);
		}
	}
}

static void *compute(void *arg)
{
	while (!done)
		continue;
	return arg;
}

int main(void)
{
	dropped = shared_memory(sizeof *dropped);
	volatile char *map = slowfs_map(serve);
	for (int i = 0; i < 2 * cpus(); i++)
		start(compute, 0);
	for (int page = 0; page < PAGES; page++)
		EQ(map[page * PAGE], page + 1);
	done = 1;
	EQ(*dropped, 0);
}
