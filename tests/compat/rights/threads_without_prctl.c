/* A thread whose own filter forbids prctl starts others, as a virtual machine monitor does. They
 * have its filters, can add their own, and get one that is later installed for all threads. */
#include "filters.h"

enum { CHILDREN = 12, GENERATIONS = 3 };

static int arrived[2], leave[2];

static void check_inherited_filters(void)
{
	FAILS(prctl(PR_GET_DUMPABLE), EXDEV);
	FAILS(syscall(SYS_getppid), ENOTTY);
}

static void add_filter(int call, int error, unsigned flags)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
		   &(struct sock_fprog){ COUNT(code), code }),
	   0);
}

/* weft gives a thread's calls their verdict itself, but only the kernel does so for a child. */
static void check_kernel_has_filters(void)
{
	pid_t child = OK(fork());

	if (!child) {
		check_inherited_filters();
		_exit(0);
	}
	EQ(reap(child), 0);
}

static void *descend(void *generation)
{
	check_inherited_filters();
	check_kernel_has_filters();
	if ((long)generation == GENERATIONS) {
		FAILS(syscall(SYS_getpgid, 0), EMLINK + GENERATIONS - 1);
		return NULL;
	}
	add_filter(SYS_getpgid, EMLINK + (int)(long)generation, 0);
	return (void *)join(start(descend, (long)generation + 1));
}

static void *await_filter_for_all(void *unused)
{
	put(arrived[1], 'a');
	get(leave[0]);
	check_inherited_filters();
	FAILS(syscall(SYS_getsid, 0), EDOM);
	return unused;
}

static void *confine_and_start(void *unused)
{
	pthread_t children[CHILDREN];

	filter_call(SYS_getppid, SECCOMP_RET_ERRNO | ENOTTY);
	filter_call(SYS_prctl, SECCOMP_RET_ERRNO | EXDEV);
	run_threads(GENERATIONS, descend);
	OK(syscall(SYS_getpgid, 0));
	for (int i = 0; i < CHILDREN; i++) {
		children[i] = start(await_filter_for_all, 0);
		get(arrived[0]);
	}
	add_filter(SYS_getsid, EDOM, SECCOMP_FILTER_FLAG_TSYNC);
	for (int i = 0; i < CHILDREN; i++)
		put(leave[1], 'l');
	for (int i = 0; i < CHILDREN; i++)
		join(children[i]);
	return unused;
}

int main(void)
{
	OK(pipe(arrived));
	OK(pipe(leave));
	join(start(confine_and_start, 0));
	check_inherited_filters();
}
