/* An empty signalfd in non-blocking mode fails a read at once, also where it refuses RWF_NOWAIT, as
 * before Linux 6.10. A filter plays such a kernel. */
#include "../io/files.h"
#include "skip.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

static void refuse_nowait(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_preadv2, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EOPNOTSUPP),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};

	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	need(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		    &(struct sock_fprog){ LENGTH(code), code }),
	     "seccomp");
}

static void *drain_signals(void *signal)
{
	sigset_t set = mask(SIG_BLOCK, (int)(long)signal);
	int fd = OK(signalfd(-1, &set, SFD_NONBLOCK));
	struct signalfd_siginfo info;

	OK(raise((int)(long)signal));
	EQ(read(fd, &info, sizeof(info)), sizeof(info));
	FAILS(read(fd, &info, sizeof(info)), EAGAIN);
	return NULL;
}

static void check(long signal)
{
	refuse_nowait();
	join(start(drain_signals, signal));
}

int main(void)
{
	int failed = fails_apart("SIGUSR1", check, SIGUSR1) | fails_apart("SIGURG", check, SIGURG);

	join(start(drain_signals, SIGUSR1));
	return failed;
}
