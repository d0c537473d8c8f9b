/* Calls that name a process take any of its threads' ids, and a file can signal one thread. */
#include "check.h"
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>

static void *asker(void *arg)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, gettid() };
	struct __user_cap_data_struct capabilities[2];
	struct rlimit by_id, own;
	char from = 'x', to = 0;

	EQ(getpgid(gettid()), getpgrp());
	EQ(getsid(gettid()), getsid(0));
	OK(kill(gettid(), 0));
	OK(prlimit(gettid(), RLIMIT_NOFILE, NULL, &by_id));
	OK(getrlimit(RLIMIT_NOFILE, &own));
	EQ(by_id.rlim_cur, own.rlim_cur);
	OK(syscall(SYS_capget, &header, capabilities));
	/* Some containers forbid this call. */
	long expected = process_vm_readv(getpid(), &(struct iovec){ &to, 1 }, 1,
					 &(struct iovec){ &from, 1 }, 1, 0);

	EQ(process_vm_readv(gettid(), &(struct iovec){ &to, 1 }, 1, &(struct iovec){ &from, 1 }, 1,
			    0),
	   expected);
	return arg;
}

static void *file_owner(void *arg)
{
	struct f_owner_ex owner = { F_OWNER_TID, gettid() };
	sigset_t set = mask(SIG_BLOCK, SIGRTMIN);
	siginfo_t info;
	int ends[2];

	OK(pipe(ends));
	OK(fcntl(ends[0], F_SETOWN_EX, &owner));
	OK(fcntl(ends[0], F_GETOWN_EX, &owner));
	EQ(owner.pid, gettid());
	OK(fcntl(ends[0], F_SETSIG, SIGRTMIN));
	OK(fcntl(ends[0], F_SETFL, O_ASYNC));
	for (int i = 0; i < 3; i++) {
		put(ends[1], 'x');
		EQ(sigwaitinfo(&set, &info), SIGRTMIN);
		EQ(info.si_fd, ends[0]);
		get(ends[0]);
	}
	return arg;
}

int main(void)
{
	run_threads(2, asker);
	run_threads(2, file_owner);
}
