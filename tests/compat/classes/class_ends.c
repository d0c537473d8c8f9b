/* Threads under a filter of their own stand in the way of a filter for all, until they have ended.
 * And a change of user reaches each of a crowd that has dropped a right. */
#include "../rights/filters.h"
#include "virtual.h"

enum { NOBODY = 65534, ROUNDS = 3 };

static pid_t ids[CROWD];

static void note_id(long index)
{
	ids[index] = gettid();
}

static void *gather_under_filter(void *unused)
{
	filter_call(SYS_getpgrp, SECCOMP_RET_ERRNO | EDOM);
	crowd_gather(note_id);
	return unused;
}

static long filter_all_threads(void)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
		       &(struct sock_fprog){ 1, &allow });
}

/* Natively a joined thread may not quite have gone. */
static void await_exits(void)
{
	for (int i = 0; i < CROWD; i++)
		while (!tgkill(getpid(), ids[i], 0))
			sched_yield();
}

static void synchronize(long unused)
{
	start(idle_for_good, unused);
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	for (int round = 0; round < ROUNDS; round++) {
		join(start(gather_under_filter, 0));
		expect_kernel_threads_below(FEW);
		long dissenter = filter_all_threads();

		CHECK(dissenter, >, 0);
		CHECK(dissenter, !=, getpid());
		crowd_release(NULL);
		await_exits();
		EQ(filter_all_threads(), 0);
	}
}

static void check_user(long index)
{
	EQ(syscall(SYS_geteuid), NOBODY);
	EQ(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) && index >= 0, 1);
}

static void change_user(long unused)
{
	start(idle_for_good, unused);
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	crowd_gather(NULL);
	OK(setuid(NOBODY));
	expect_kernel_threads_below(FEW);
	crowd_release(check_user);
}

int main(void)
{
	return fails_apart("TSYNC", synchronize, 0) |
	       (!geteuid() && fails_apart("setuid", change_user, 0));
}
