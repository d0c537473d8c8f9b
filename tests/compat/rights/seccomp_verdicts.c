/* Each verdict of a seccomp filter has its effect on the call as the program made it, on just the
 * threads that have the filter, whether that came before the first thread or after. */
#include "filters.h"
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum { MARK = EDOM, TRIES = 3 };

static int pair[2], file, late;
static _Atomic int listener;
static long word, buffer[32];
static const struct timespec moment = { 0, 1000 };
static _Thread_local volatile int trapped, trap_data;

static void *nothing(void *arg)
{
	return arg;
}

/* Unfiltered, none of these gives MARK, or waits. */
static long make(int call)
{
	switch (call) {
	case SYS_read:
	case SYS_write:
	case SYS_recvfrom:
	case SYS_sendto:
		return syscall(call, pair[0], buffer, 1, 0, 0, 0);
	case SYS_readv:
	case SYS_writev:
	case SYS_preadv2:
	case SYS_pwritev2:
		return syscall(call, pair[0], &(struct iovec){ buffer, 1 }, 1, -1L, 0, 0);
	case SYS_pread64:
	case SYS_pwrite64:
	case SYS_fsync:
	case SYS_fdatasync:
	case SYS_dup:
		return syscall(call, file, buffer, 1, 0);
	case SYS_preadv:
	case SYS_pwritev:
		return syscall(call, file, &(struct iovec){ buffer, 1 }, 1, 0, 0);
	case SYS_accept:
	case SYS_accept4:
		return syscall(call, pair[0], NULL, NULL, 0);
	case SYS_poll:
		return poll(&(struct pollfd){ pair[0], POLLIN, 0 }, 1, 1);
	case SYS_nanosleep:
		return syscall(call, &moment, NULL);
	case SYS_clock_nanosleep:
		return syscall(call, CLOCK_MONOTONIC, 0, &moment, NULL);
	case SYS_open:
	case SYS_creat:
		return syscall(call, "/dev/null", 0);
	case SYS_timer_create:
		return syscall(call, CLOCK_THREAD_CPUTIME_ID, NULL, &word);
	case SYS_rt_sigpending:
		return syscall(call, buffer, 8);
	case SYS_get_robust_list:
		return syscall(call, 0, buffer, buffer + 1);
	case SYS_getrusage:
		return syscall(call, RUSAGE_THREAD, buffer);
	default:
		return syscall(call, 0, 0, 0, 0);
	}
}

static const int calls[] = {
	SYS_read,
	SYS_write,
	SYS_recvfrom,
	SYS_sendto,
	SYS_readv,
	SYS_writev,
	SYS_preadv2,
	SYS_pwritev2,
	SYS_pread64,
	SYS_pwrite64,
	SYS_fsync,
	SYS_fdatasync,
	SYS_dup,
	SYS_preadv,
	SYS_pwritev,
	SYS_accept,
	SYS_accept4,
	SYS_poll,
	SYS_nanosleep,
	SYS_clock_nanosleep,
	SYS_open,
	SYS_creat,
	SYS_timer_create,
	SYS_rt_sigpending,
	SYS_get_robust_list,
	SYS_getrusage,
	SYS_sched_yield,
	SYS_setpriority,
	SYS_sched_setaffinity,

};

static void install(int call, unsigned verdict)
{
	if (late)
		join(start(nothing, 0));
	filter_call(call, verdict);
}

static void *is_denied(void *call)
{
	for (int i = 0; i < TRIES; i++)
		FAILS(make((int)(long)call), MARK);
	return NULL;
}

static void denies(long call)
{
	install((int)call, SECCOMP_RET_ERRNO | MARK);
	join(start(is_denied, call));
	is_denied((void *)call);
}

static void note_trap(int signal, siginfo_t *info, void *context)
{
	trapped = signal == SIGSYS ? info->si_syscall : -1;
	trap_data = info->si_errno;
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX] = MARK;
}

static void *is_trapped(void *call)
{
	EQ(make((int)(long)call), MARK);
	EQ(trapped, call);
	EQ(trap_data, 7);
	return NULL;
}

static void traps(long call)
{
	struct sigaction action = { .sa_sigaction = note_trap, .sa_flags = SA_SIGINFO };

	OK(sigaction(SIGSYS, &action, NULL));
	install((int)call, SECCOMP_RET_TRAP | 7);
	join(start(is_trapped, call));
}

static void *is_killed(void *call)
{
	make((int)(long)call);
	_exit(1);
}

static void kills_thread(long call)
{
	install((int)call, SECCOMP_RET_KILL_THREAD);
	join(start(is_killed, call));
	join(start(nothing, 0));
}

static void kills_process(long call)
{
	pid_t child = OK(fork());

	if (child == 0) {
		install((int)call, SECCOMP_RET_KILL_PROCESS);
		join(start(is_killed, call));
		_exit(1);
	}
	EQ(reap(child), -SIGSYS);
}

static void *filters_itself(void *call)
{
	filter_call((int)(long)call, SECCOMP_RET_ERRNO | MARK);
	return is_denied(call);
}

static void spares_others(long call)
{
	join(start(filters_itself, call));
	OK(make((int)call));
}

static void *is_supervised(void *call)
{
	listener = filter_calls(&(int){ (int)(long)call }, 1, SECCOMP_RET_USER_NOTIF,
				SECCOMP_RET_ALLOW, SECCOMP_FILTER_FLAG_NEW_LISTENER);
	return is_denied(call);
}

static void asks_supervisor(long call)
{
	pthread_t t = start(is_supervised, call);

	while (!listener)
		sleep_ms(1);
	for (int i = 0; i < TRIES; i++) {
		struct seccomp_notif question = { 0 };

		OK(ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &question));
		EQ(question.data.nr, call);
		struct seccomp_notif_resp answer = { .id = question.id, .error = -MARK };

		OK(ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer));
	}
	join(t);
}

static void *strict(void *arg)
{
	OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
	put(pair[0], get(pair[0]));
	return is_killed(arg);
}

static void strict_mode(long call)
{
	join(start(strict, call));
	EQ(recv(pair[1], buffer, 1, MSG_DONTWAIT), 1);
}

static int fails(const char *what, void (*test)(long), int call)
{
	char name[64];

	snprintf(name, sizeof name, "%s %s, call %d", late ? "late" : "early", what, call);
	put(pair[1], 'x');
	return fails_apart(name, test, call);
}

int main(void)
{
	const int some[] = { SYS_readv, SYS_fsync, SYS_clock_nanosleep, SYS_dup };
	int failed = 0;

	OK(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }));
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	put(file = OK(mkstemp(temp_name())), 'f');
	failed |= prctl(PR_GET_SECCOMP) == 0 && fails("strict", strict_mode, SYS_getppid);
	for (late = 0; late < 2; late++) {
		for (size_t i = 0; i < COUNT(calls); i++)
			failed |= fails("errno", denies, calls[i]);
		for (size_t i = 0; i < COUNT(some); i++)
			failed |= fails("trap", traps, some[i]) |
				  fails("thread", kills_thread, some[i]) |
				  fails("process", kills_process, some[i]) |
				  fails("others", spares_others, some[i]) |
				  fails("supervisor", asks_supervisor, some[i]);
	}
	return failed;
}
