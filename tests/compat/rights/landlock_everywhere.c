/* Once the only thread is under Landlock, no task of its process can truncate a file or bind a
 * port. A tracer has each one try. */
#include "filters.h"
#include <glob.h>
#include <netinet/in.h>
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/user.h>

enum { VERSION_WITH_TCP = 4, TRUNCATE = 1 << 14, BIND_TCP = 1, SYSCALL_BYTES = 2 };

static void *nothing(void *unused)
{
	return unused;
}

static void confine(void)
{
	const uint64_t handled[] = { TRUNCATE, BIND_TCP };

	join(start(nothing, 0));
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	OK(syscall(SYS_landlock_restrict_self,
		   OK(syscall(SYS_landlock_create_ruleset, handled, sizeof handled, 0)), 0));
}

/* The task was asleep in a syscall, whose instruction it runs again. */
static long call_as(pid_t task, struct user_regs_struct regs, long number, const long args[3])
{
	regs.rip -= SYSCALL_BYTES;
	regs.orig_rax = -1;
	regs.rax = number;
	regs.rdi = args[0];
	regs.rsi = args[1];
	regs.rdx = args[2];
	OK(ptrace(PTRACE_SETREGS, task, 0, &regs));
	for (int stop = 0; stop < 2; stop++) {
		OK(ptrace(PTRACE_SYSCALL, task, 0, 0));
		EQ(waitpid(task, NULL, __WALL), task);
	}
	OK(ptrace(PTRACE_GETREGS, task, 0, &regs));
	return (long)regs.rax;
}

static int is_asleep_in_call(pid_t task, struct user_regs_struct *regs)
{
	OK(ptrace(PTRACE_INTERRUPT, task, 0, 0));
	EQ(waitpid(task, NULL, __WALL), task);
	OK(ptrace(PTRACE_GETREGS, task, 0, regs));
	return (long)regs->orig_rax >= 0;
}

int main(void)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	int ready[2];
	char *name = temp_name(), pattern[64];
	struct user_regs_struct regs;
	glob_t tasks;

	need(syscall(SYS_landlock_create_ruleset, NULL, 0, 1) >= VERSION_WITH_TCP, "Landlock 4");
	OK(mkstemp(name));
	OK(pipe(ready));
	pid_t child = OK(fork());

	if (!child) {
		confine();
		put(ready[1], 'r');
		pause();
	}
	get(ready[0]);
	sleep_ms(100);
	snprintf(pattern, sizeof pattern, "/proc/%d/task/*", child);
	EQ(glob(pattern, 0, NULL, &tasks), 0);
	for (size_t i = 0; i < tasks.gl_pathc; i++) {
		pid_t task = atoi(strrchr(tasks.gl_pathv[i], '/') + 1);

		need(!ptrace(PTRACE_SEIZE, task, 0, PTRACE_O_EXITKILL), "ptrace");
		while (!is_asleep_in_call(task, &regs)) {
			OK(ptrace(PTRACE_CONT, task, 0, 0));
			sleep_ms(1);
		}
		EQ(call_as(task, regs, SYS_truncate, (long[3]){ (long)name }), -EACCES);
		long port = OK(call_as(task, regs, SYS_socket, (long[3]){ AF_INET, SOCK_STREAM }));

		EQ(call_as(task, regs, SYS_bind, (long[3]){ port, (long)&address, sizeof address }),
		   -EACCES);
	}
	OK(unlink(name));
	join(start(nothing, 0)); /* the child never reports its threads */
}
