/* After a seccomp filter is set with TSYNC, the calls that it denies fail on every thread.
 * Chromium, Firefox and QEMU confine processes that have threads already in this way. */
#include "check.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define DENY(call)                                             \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
static pthread_barrier_t confined;
static int file, pair[2];

static int got_through(const char *name, long result)
{
	if (result == -1 && errno == EPERM)
		return 0;
	dprintf(2, "%s was not denied\n", name);
	return 1;
}

static void *worker(void *arg)
{
	char byte;
	pthread_barrier_wait(&confined);
	int passed = got_through("fsync", fsync(file));
	passed += got_through("pread", pread(file, &byte, 1, 0));
	passed += got_through("read", read(pair[0], &byte, 1));
	EQ(passed, 0);
	return arg;
}

int main(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)), DENY(fsync),
		DENY(pread64), DENY(read), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
	};
	struct sock_fprog filter = { sizeof rules / sizeof *rules, rules };
	char *name = temp_name();
	if (prctl(PR_GET_SECCOMP) < 0)
		return puts("no seccomp"), 77;
	put(file = OK(mkstemp(name)), 'f');
	OK(unlink(name));
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	put(pair[1], 's');

	pthread_barrier_init(&confined, NULL, 2);
	pthread_t t = start(worker, 0);
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter), 0);
	pthread_barrier_wait(&confined);
	join(t);
}
