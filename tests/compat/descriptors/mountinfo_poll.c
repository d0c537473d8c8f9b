/* poll and epoll report each change of the mount table on /proc/self/mountinfo, and only once.
 * systemd, libmount, GLib's mount monitor and udisks learn of mounts this way. */
#include "check.h"
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/mount.h>

enum { ROUNDS = 3, PATIENCE_MS = 2000 };

static void *mounter(void *arg)
{
	sleep_ms(30);
	OK(mount("none", "/dev", "tmpfs", 0, NULL));
	return arg;
}

int main(void)
{
	if (unshare(CLONE_NEWNS) && unshare(CLONE_NEWUSER | CLONE_NEWNS))
		return puts("no private mount namespace"), 77;
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("none", "/dev", "tmpfs", 0, NULL))
		return puts("mounting is not allowed"), 77;

	struct pollfd table = { OK(open("/proc/self/mountinfo", O_RDONLY)), POLLPRI, 0 };
	int polled = 0, epolled = 0;
	for (int i = 0; i < ROUNDS && polled == i; i++) {
		pthread_t t = start(mounter, 0);
		polled += OK(poll(&table, 1, PATIENCE_MS));
		join(t);
		EQ(poll(&table, 1, 0), 0);
	}

	struct epoll_event event = { .events = EPOLLPRI };
	int set = OK(epoll_create1(0));
	OK(epoll_ctl(set, EPOLL_CTL_ADD, OK(open("/proc/self/mountinfo", O_RDONLY)), &event));
	for (int i = 0; i < ROUNDS && epolled == i; i++) {
		pthread_t t = start(mounter, 0);
		epolled += OK(epoll_wait(set, &event, 1, PATIENCE_MS));
		join(t);
	}
	if (polled + epolled != 2 * ROUNDS)
		dprintf(2, "poll saw %d, epoll saw %d\n", polled, epolled);
	EQ(polled, ROUNDS);
	EQ(epolled, ROUNDS);
}
