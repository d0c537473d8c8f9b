/* Under a filter from before the first thread, as in a container, the last thread adds one, starts
 * a thread, and adds another for both. The first may come from prctl, as in Chromium. */
#include "filters.h"

static pthread_barrier_t confined;

static void *nothing(void *unused)
{
	return unused;
}

static void *obey(void *unused)
{
	pthread_barrier_wait(&confined);
	FAILS(syscall(SYS_getppid), EPERM);
	FAILS(syscall(SYS_getpgid, 0), EACCES);
	return unused;
}

static void filter_by_prctl(int call)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ COUNT(code), code }));
}

static void *dissent(void *id)
{
	filter_by_prctl(SYS_getsid);
	*(pid_t *)id = gettid();
	pthread_barrier_wait(&confined);
	pthread_barrier_wait(&confined);
	return NULL;
}

static void expect_dissent(void)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	pid_t id;
	pthread_t other = start(dissent, (long)&id);

	pthread_barrier_wait(&confined);
	EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
		   &(struct sock_fprog){ 1, &allow }),
	   id);
	pthread_barrier_wait(&confined);
	join(other);
}

static void confine_in_steps(long by_prctl)
{
	filter_call(SYS_acct, SECCOMP_RET_ERRNO | EPERM);
	join(start(nothing, 0));
	if (by_prctl)
		filter_by_prctl(SYS_getppid);
	else
		filter_call(SYS_getppid, SECCOMP_RET_ERRNO | EPERM);
	pthread_barrier_init(&confined, NULL, 2);
	pthread_t other = start(obey, 0);

	filter_calls(&(int){ SYS_getpgid }, 1, SECCOMP_RET_ERRNO | EACCES, SECCOMP_RET_ALLOW,
		     SECCOMP_FILTER_FLAG_TSYNC);
	obey(NULL);
	join(other);
	expect_dissent();
}

int main(void)
{
	EQ(fails_apart("by seccomp", confine_in_steps, 0), 0);
	EQ(fails_apart("by prctl", confine_in_steps, 1), 0);
	join(start(nothing, 0)); /* on the chosen back end, which the filter rules out */
}
