/* Where weft must stay dormant, what needs it fails, and the rest works. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "cases.h"

static void refuse_syscall_dispatch(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PR_SET_SYSCALL_USER_DISPATCH, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		 &(struct sock_fprog){ COUNT(filter), filter }));
}

static void *must_not_run(void *unused __attribute__((unused)))
{
	_exit(1);
}

static void spawning_fails(void)
{
	weft_chan *chan = new_chan(0, 1);

	refuse_syscall_dispatch();
	EQ(weft_spawn(NULL, must_not_run, NULL, NULL), -ENOTSUP);
	EQ(weft_spawn_blocking(NULL, must_not_run, NULL, NULL), -ENOTSUP);
	EQ(weft_chan_send(chan, NULL, WEFT_FOREVER), 0);
	EQ(weft_chan_send(chan, NULL, WEFT_FOREVER), -ENOTSUP);
	EQ(weft_sleep(1), -ENOTSUP);
	EQ(weft_context_enter(NULL), 0);
	weft_yield();
	weft_chan_free(chan);
}

/* weft writes only to the standard error that a program starts with, so this starts again. */
int main(int argc, char **argv)
{
	char said[1024] = "";
	int ends[2];

	if (argc > 1) {
		spawning_fails();
		return 0;
	}
	OK(pipe2(ends, O_NONBLOCK));
	pid_t child = OK(fork());

	if (!child) {
		OK(dup2(ends[1], STDERR_FILENO));
		OK(execl("/proc/self/exe", argv[0], "again", NULL));
	}
	int status = reap(child);

	OK(read(ends[0], said, sizeof(said) - 1));
	fputs(said, stderr);
	EQ(status, 0);
	CHECK(strstr(said, "syscall dispatch is refused"), !=, NULL);
}
