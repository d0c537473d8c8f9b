/* A thread that starts under a filter which forbids prctl never has other rights than its creator,
 * and leaves no trace in what a later filter for all threads does. weft may refuse to start it. */
#include "filters.h"

enum { USER = 1000, GROUP = 100 };

static int ready[2], go_on[2];

static void *read_user(void *unused __attribute__((unused)))
{
	return (void *)(long)geteuid();
}

static void *start_confined_child(void *unused)
{
	pthread_t child;

	filter_call(SYS_prctl, SECCOMP_RET_ERRNO | EPERM);
	put(ready[1], 'r');
	get(go_on[0]);
	int error = pthread_create(&child, NULL, read_user, NULL);

	if (error != EAGAIN || !getenv("WEFT_REQUIRE"))
		EQ(error ?: join(child), USER);
	return unused;
}

static void *become_root(void *unused)
{
	OK(syscall(SYS_setresuid, -1, 0, -1));
	put(ready[1], 'r');
	for (;;)
		pause();
	return unused;
}

static void beside_root(long unused __attribute__((unused)))
{
	OK(setresgid(GROUP, GROUP, GROUP + 1));
	OK(setresuid(USER, USER, 0));
	pthread_t creator = start(start_confined_child, 0);

	get(ready[0]);
	start(become_root, 0);
	get(ready[0]);
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	OK(setegid(GROUP + 1));
	put(go_on[1], 'g');
	join(creator);
}

static void *wait_for_end(void *unused)
{
	get(go_on[0]);
	return unused;
}

/* Without no_new_privs, and with a rule that kills for a filter which is not for all threads. */
static void *filter_twice(void *is_strict)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_seccomp, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SECCOMP_FILTER_FLAG_TSYNC, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, is_strict ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog program = { COUNT(code), code };

	EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program), 0);
	pthread_t child = start(wait_for_end, 0);

	if (is_strict) {
		put(go_on[1], 'g');
		join(child);
	}
	EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program), 0);
	return NULL;
}

static void check_filtered(const char *privileges)
{
	char status[4096] = "";

	OK(read(OK(open("/proc/thread-self/status", O_RDONLY)), status, sizeof(status) - 1));
	CHECK(strstr(status, privileges), !=, NULL);
	CHECK(strstr(status, "Seccomp:\t2"), !=, NULL);
}

static void then_for_all(long is_strict)
{
	join(start(filter_twice, is_strict));
	check_filtered("NoNewPrivs:\t0");
}

static void *forgo_privileges_and_filter(void *unused)
{
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	return filter_twice(unused);
}

static void hands_on_no_new_privs(long unused)
{
	join(start(forgo_privileges_and_filter, unused));
	check_filtered("NoNewPrivs:\t1");
}

static void *fail_and_filter(void *unused)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

	FAILS(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){ 1, &allow }),
	      EACCES);
	filter_call(SYS_prctl, SECCOMP_RET_ERRNO | EPERM);
	EQ(join(start(read_user, 0)), USER);
	return unused;
}

static void after_a_failure(long unused)
{
	OK(setuid(USER));
	join(start(fail_and_filter, unused));
}

int main(void)
{
	need(!geteuid() && !prctl(PR_GET_SECCOMP) && !prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0),
	     "root, with no sandbox");
	OK(pipe(ready));
	OK(pipe(go_on));
	return fails_apart("beside root", beside_root, 0) |
	       fails_apart("for all, beside the child", then_for_all, 0) |
	       fails_apart("for all, after the child", then_for_all, 1) |
	       fails_apart("for all, with no_new_privs", hands_on_no_new_privs, 0) |
	       fails_apart("after a failed attempt", after_a_failure, 0);
}
