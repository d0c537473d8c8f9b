/* A filter may allow threads only as glibc makes them: by clone with just its flags, as browsers'
 * sandboxes do, or by clone3 alone, as a list of the calls that the program was seen to make does.
 */
#include "filters.h"
#include <sched.h>

#define LIBC_FLAGS                                                                          \
	(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | \
	 CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

enum { THREADS = 20 };

static pthread_barrier_t everyone;

static void allow_only_libc_flags(unsigned flags)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, LIBC_FLAGS, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
		   &(struct sock_fprog){ COUNT(code), code }),
	   0);
}

static void *meet(void *unused)
{
	EQ(prctl(PR_GET_SECCOMP), SECCOMP_MODE_FILTER);
	EQ(gettid() >= 1 << 22, getenv("WEFT_REQUIRE") != NULL);
	pthread_barrier_wait(&everyone);
	return unused;
}

static void start_crowd(void)
{
	EQ(pthread_barrier_init(&everyone, NULL, THREADS), 0);
	run_threads(THREADS, meet);
}

static void *nothing(void *unused)
{
	return unused;
}

static void flags_before_threads(long flags)
{
	allow_only_libc_flags(flags);
	start_crowd();
}

static void flags_after_a_thread(long flags)
{
	join(start(nothing, 0));
	flags_before_threads(flags);
}

static void clone3_alone(long flags)
{
	const int clone = SYS_clone;

	join(start(nothing, 0));
	filter_calls(&clone, 1, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW, flags);
	start_crowd();
}

int main(void)
{
	const long all = SECCOMP_FILTER_FLAG_TSYNC;

	need(prctl(PR_GET_SECCOMP) >= 0, "seccomp");
	need(syscall(SYS_clone3, NULL, 0) < 0 && errno != ENOSYS, "clone3");
	return fails_apart("glibc's flags, before the first thread", flags_before_threads, 0) |
	       fails_apart("glibc's flags, for one thread", flags_after_a_thread, 0) |
	       fails_apart("glibc's flags, for all", flags_after_a_thread, all) |
	       fails_apart("clone3, for one thread", clone3_alone, 0) |
	       fails_apart("clone3, for all", clone3_alone, all);
}
