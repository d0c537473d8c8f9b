/* A filter from before the first thread may list just the calls that the program makes. */
#include "filters.h"

static const int own_calls[] = {
	SYS_write,	  SYS_futex,	  SYS_mmap,
	SYS_munmap,	  SYS_mprotect,	  SYS_madvise,
	SYS_brk,	  SYS_clone,	  SYS_clone3,
	SYS_exit,	  SYS_exit_group, SYS_rt_sigprocmask,
	SYS_rt_sigaction, SYS_rseq,	  SYS_set_robust_list,
	SYS_getrandom,	  SYS_newfstatat, SYS_prctl,
};

static void *nothing(void *arg)
{
	return arg;
}

static void by_seccomp(long verdict)
{
	filter_calls(own_calls, COUNT(own_calls), SECCOMP_RET_ALLOW, verdict, 0);
	run_threads(4, nothing);
}

static void by_prctl(long call)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ COUNT(code), code }));
	run_threads(4, nothing);
}

int main(void)
{
	int failed = fails_apart("killing", by_seccomp, SECCOMP_RET_KILL_PROCESS) |
		     fails_apart("trapping", by_seccomp, SECCOMP_RET_TRAP) |
		     fails_apart("without epoll", by_prctl, SYS_epoll_create1) |
		     fails_apart("without prctl", by_prctl, SYS_prctl);

	FAILS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL), EFAULT);
	join(start(nothing, 0));
	return failed;
}
