/* A vfork child has its parent's signal mask, actions and signal stack, may change them all, and
 * hands them on through execve. That holds for SIGSYS too, and before and after a futex call.
 * A handler ends or restarts its wait, and a signal that its own call raises loses no result. */
#include "check.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>

enum { PLAIN, AFTER_FUTEX, WITH_HANDLER, GETS_SIGSYS, WAYS };

static char child_stack[1 << 16] __attribute__((aligned(16))), signal_stack[1 << 16];
static volatile int handled;
static int ends[2], ready[2];

static void note(int signal)
{
	char here;

	CHECK(&here - signal_stack, <, sizeof(signal_stack));
	CHECK(&here - signal_stack, >, 0);
	OK(getppid());
	handled = signal;
}

static void expect_action(int signal, void (*handler)(int))
{
	struct sigaction action;

	OK(sigaction(signal, NULL, &action));
	EQ(action.sa_handler, handler);
}

static void check_refusals(void)
{
	unsigned long set = 0;

	FAILS(syscall(SYS_rt_sigprocmask, 7, &set, NULL, sizeof(set)), EINVAL);
	FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, 8, NULL, sizeof(set)), EFAULT);
	FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, 8, sizeof(set)), EFAULT);
	FAILS(syscall(SYS_rt_sigaction, SIGSYS, 8, NULL, sizeof(set)), EFAULT);
	FAILS(execl("/no/such/file", "nothing", NULL), ENOENT);
}

static int run_child(void *way)
{
	struct sigaction action = { .sa_handler = note, .sa_flags = SA_ONSTACK };

	sigfillset(&action.sa_mask);
	EQ(is_blocked(SIGSYS) + is_blocked(SIGUSR1) + is_blocked(SIGUSR2), 2);
	expect_action(SIGSYS, SIG_DFL);
	check_refusals();
	if ((long)way == AFTER_FUTEX)
		EQ(syscall(SYS_futex, &handled, FUTEX_WAKE_PRIVATE, 1), 0);
	if ((long)way >= WITH_HANDLER) {
		int signal = (long)way == GETS_SIGSYS ? SIGSYS : SIGUSR1;

		/* A pipe raises the signal, within a plain write. */
		OK(sigaction(signal, &action, NULL));
		OK(fcntl(ends[0], F_SETOWN, getpid()) | fcntl(ends[0], F_SETSIG, signal) |
		   fcntl(ends[0], F_SETFL, O_ASYNC));
		put(ends[1], 'x');
		EQ(handled, 0);
		mask(SIG_UNBLOCK, signal);
		EQ(handled, signal);
		OK(fcntl(ends[0], F_SETFL, 0));
		mask(SIG_BLOCK, signal);
	}
	on_signal(SIGSYS, SIG_IGN, 0);
	expect_action(SIGSYS, SIG_IGN);
	mask(SIG_UNBLOCK, SIGUSR1);
	return execl("/proc/self/exe", "case", "started", NULL);
}

static void fill_pipe(int signal)
{
	handled = signal;
	put(ends[1], 'x');
}

static int interrupt_wait(void *flags)
{
	char byte;

	on_signal(SIGALRM, fill_pipe, (int)(long)flags);
	put(ready[1], 'x');
	if (flags)
		EQ(read(ends[0], &byte, 1), 1);
	else
		FAILS(read(ends[0], &byte, 1), EINTR);
	EQ(handled, SIGALRM);
	return 0;
}

static int raise_in_call(void *unused __attribute__((unused)))
{
	on_signal(SIGPIPE, note, SA_ONSTACK);
	FAILS(write(ready[1], "x", 1), EPIPE);
	EQ(handled, SIGPIPE);
	return 0;
}

/* Once the child is in its read. */
static void *send_alarm(void *child)
{
	char path[40], call[8] = "";

	get(ready[0]);
	snprintf(path, sizeof(path), "/proc/%d/syscall", *(pid_t *)child);
	while (strncmp(call, "0 ", 2) != 0) {
		int file = OK(open(path, O_RDONLY));

		OK(read(file, call, sizeof(call)));
		OK(close(file));
	}
	OK(kill(*(pid_t *)child, SIGALRM));
	return NULL;
}

static void check_signals_in_calls(void)
{
	const int flags = CLONE_VM | CLONE_VFORK | SIGCHLD;
	char *top = child_stack + sizeof(child_stack);
	pid_t child;

	OK(pipe(ready));
	for (long restarts = 0; restarts < 2; restarts++) {
		pthread_t sender = start(send_alarm, (long)&child);

		handled = 0;
		OK(pipe(ends));
		EQ(reap(OK(clone(interrupt_wait, top, flags | CLONE_PARENT_SETTID,
				 (void *)(restarts * SA_RESTART), &child))),
		   0);
		join(sender);
	}
	OK(close(ready[0]));
	EQ(reap(OK(clone(raise_in_call, top, flags, NULL))), 0);
}

static void *start_children(void *unused)
{
	OK(sigaltstack(&(stack_t){ .ss_sp = signal_stack, .ss_size = sizeof(signal_stack) }, NULL));
	mask(SIG_BLOCK, SIGSYS);
	mask(SIG_BLOCK, SIGUSR1);
	for (long way = 0; way < WAYS; way++) {
		handled = 0;
		OK(pipe(ends));
		EQ(reap(OK(clone(run_child, child_stack + sizeof(child_stack),
				 CLONE_VM | CLONE_VFORK | SIGCHLD, (void *)way))),
		   0);
	}
	check_signals_in_calls();
	return unused;
}

int main(int count, char **arguments __attribute__((unused)))
{
	if (count == 1)
		return (int)join(start(start_children, 0));
	stack_t stack;

	OK(sigaltstack(NULL, &stack));
	EQ(stack.ss_flags, SS_DISABLE);
	EQ(is_blocked(SIGSYS), 1);
	EQ(is_blocked(SIGUSR1), 0);
	expect_action(SIGSYS, SIG_IGN);
}
