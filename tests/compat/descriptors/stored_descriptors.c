/* Descriptors that a call stores in memory take the lowest free numbers, up to the last, also
 * many at once. A child plays the driver behind an ioctl, through seccomp's notifications. */
#include "../io/files.h"
#include "skip.h"

#include <linux/android/binder.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { LIMIT = 1200, PEER_PIDFD = 77 };

/* What the driver answers, and how many files that stores. Without a request, getsockopt does. */
static const struct way {
	const char *name;
	unsigned request;
	int count;
} ways[] = {
	{ "getsockopt", 0, 1 },
	{ "one", _IOR(0xfe, 1, int), 1 },
	{ "in the structure", _IOR(0xfe, 1, int[300]), 300 },
	{ "fences", _IOWR('d', 0xbc, char[56]), 64 },
	{ "binder", BINDER_WRITE_READ, 700 },
}, *way;

static int *stored, ends[2];

static void serve_requests(int listener)
{
	for (int last = 0; last < LIMIT - 1;) {
		struct seccomp_notif request = { 0 };

		if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request))
			continue;
		struct seccomp_notif_addfd file = { .id = request.id, .srcfd = 2 };
		struct seccomp_notif_resp answer = { .id = request.id };

		for (int i = 0; i < way->count && last < LIMIT - 1 && !answer.error; i++) {
			stored[i] = last = ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &file);
			answer.error = last < 0 ? -errno : 0;
		}
		OK(ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer));
	}
	_exit(0);
}

static void start_driver(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ioctl, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
		BPF_JUMP(BPF_JMP | BPF_JEQ, way->request, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};
	/* Once the child has a request, no signal must make the call start again. */
	const int flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;

	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	int listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
				    &(struct sock_fprog){ LENGTH(code), code });

	need(listener >= 0, "seccomp's notifications");
	if (!OK(fork()))
		serve_requests(listener);
	OK(close(listener));
}

static int store_peer(void)
{
	return getsockopt(ends[0], SOL_SOCKET, PEER_PIDFD, stored, &(socklen_t){ sizeof(int) });
}

static void *fill_table(void *unused)
{
	for (int fd = ends[1] + 1; fd < LIMIT;) {
		EQ(way->request ? ioctl(ends[0], way->request, stored) : store_peer(), 0);
		for (int i = 0; i < way->count && fd < LIMIT; i++)
			EQ(stored[i], fd++);
	}
	FAILS(dup(2), EMFILE);
	return unused;
}

static void check(long which)
{
	way = &ways[which];
	OK(close_range(3, ~0U, 0));
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ LIMIT, LIMIT }));
	if (way->request)
		start_driver();
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	if (!way->request && (store_peer() || close(*stored))) /* before Linux 6.5 */
		return;
	join(start(fill_table, 0));
}

int main(void)
{
	int failed = 0;

	stored = mmap(NULL, LIMIT * sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		      -1, 0);
	for (int i = 0; i < LENGTH(ways); i++)
		failed |= fails_apart(ways[i].name, check, i);
	activate(); /* on the chosen back end, which the filter rules out */
	return failed;
}
