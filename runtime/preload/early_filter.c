#include "preload/early_filter.h"

#include <asm/prctl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "arch/context.h"
#include "base/fence.h"
#include "base/text.h"
#include "preload/libc_symbols.h"
#include "sched/kernel/roster.h"
#include "syscall/call/filter.h"

enum { FILE = 3, OWN = 1, NAMES_IN_A_LINE = 20 };

#define STACK_FLAGS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK)

/* The base set of docs/sandboxes.md, with the arguments that filters tell apart. */
/* clang-format off */
#define CALL(name, ...) { #name, SYS_##name, { __VA_ARGS__ } }
static const struct call {
	char name[20];
	int number, args[4];
} base_set[] = {
	CALL(arch_prctl, ARCH_SET_GS), CALL(capget, 0), CALL(clock_getres, CLOCK_MONOTONIC),
	CALL(clock_gettime, CLOCK_MONOTONIC), CALL(clock_gettime, CLOCK_THREAD_CPUTIME_ID),
	CALL(clone, KTHREAD_CLONE_FLAGS), CALL(close, FILE), CALL(close_range, 0),
	CALL(epoll_create1, 0),
	CALL(epoll_ctl, FILE), CALL(epoll_pwait, FILE), CALL(epoll_pwait2, FILE),
	CALL(epoll_wait, FILE), CALL(eventfd2, 0), CALL(exit, 0), CALL(exit_group, 0),
	CALL(fcntl, FILE, F_GETFL), CALL(fcntl, FILE, F_DUPFD_CLOEXEC),
	CALL(fcntl, FILE, F_GETOWN_EX), CALL(fstat, FILE), CALL(fstatfs, FILE),
	CALL(futex, 0, FUTEX_WAKE_PRIVATE), CALL(futex, 0, FUTEX_WAIT_BITSET_PRIVATE),
	CALL(get_robust_list, 0), CALL(getcpu, 0), CALL(getcwd, 0), CALL(getdents64, FILE),
	CALL(getpgrp, 0), CALL(getpid, 0), CALL(getpriority, 0), CALL(getrlimit, 0),
	CALL(getrusage, 0), CALL(getsockopt, FILE, SOL_SOCKET, SO_TYPE), CALL(gettid, 0),
	CALL(getuid, 0), CALL(ioctl, FILE, FIONREAD), CALL(ioctl, FILE, TIOCGPGRP), CALL(kill, OWN),
	CALL(lseek, FILE), CALL(madvise, 0, 0, MADV_DONTNEED), CALL(madvise, 0, 0, MADV_NOHUGEPAGE),
	CALL(mmap, 0, 0, PROT_READ | PROT_WRITE, STACK_FLAGS),
	CALL(mprotect, 0, 0, PROT_READ | PROT_WRITE | PROT_EXEC), CALL(munmap, 0),
	CALL(nanosleep, 0), CALL(newfstatat, 0), CALL(open, 0), CALL(openat, 0), CALL(poll, 0),
	CALL(prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON), CALL(prctl, PR_GET_SECCOMP),
	CALL(prctl, PR_GET_NAME), CALL(prctl, PR_SET_NAME), CALL(prctl, PR_GET_TID_ADDRESS),
	CALL(pread64, FILE), CALL(preadv2, FILE), CALL(prlimit64, 0), CALL(pwritev2, FILE),
	CALL(read, FILE), CALL(readlink, 0), CALL(readv, FILE), CALL(recvfrom, FILE),
	CALL(recvmsg, FILE), CALL(rseq, 0), CALL(rt_sigaction, SIGSYS), CALL(rt_sigpending, 0),
	CALL(rt_sigprocmask, SIG_SETMASK), CALL(rt_sigreturn, 0), CALL(rt_sigtimedwait, 0),
	CALL(rt_tgsigqueueinfo, OWN, OWN), CALL(sched_getaffinity, 0), CALL(sched_getparam, 0),
	CALL(sched_getscheduler, 0), CALL(sched_yield, 0), CALL(select, 0), CALL(sendmsg, FILE),
	CALL(sendto, FILE), CALL(set_robust_list, 0), CALL(set_tid_address, 0),
	CALL(sigaltstack, 0), CALL(signalfd, 0), CALL(signalfd4, 0), CALL(statx, 0),
	CALL(tgkill, OWN, OWN, KICK_SIGNAL), CALL(tgkill, OWN, OWN, QUEUED_KICK_SIGNAL),
	CALL(timerfd_create, 0), CALL(timerfd_gettime, 0), CALL(timerfd_settime, 0),
	CALL(tkill, OWN, SIGFPE), CALL(uname, 0), CALL(write, 2), CALL(writev, FILE),
};
/* clang-format on */

/* By number. A forked child keeps its filters, and so these. */
static _Atomic bool fatal_calls[FILTER_KNOWN_CALLS], any_is_fatal, dispatches;

typedef long any_call(long, ...);
static any_call *next_prctl, *next_syscall;

void early_filter_init(void)
{
	next_prctl = dlsym(RTLD_NEXT, "prctl");
	next_syscall = dlsym(RTLD_NEXT, "syscall");
}

static void note(const struct sock_fprog *code)
{
	for (const struct call *call = base_set; call < base_set + ARRAY_SIZE(base_set); call++) {
		const long args[6] = { call->args[0], call->args[1], call->args[2], call->args[3] };

		if (filter_code_is_fatal(code, call->number, args)) {
			STORE(&fatal_calls[call->number], true, relaxed);
			STORE(&any_is_fatal, true, relaxed);
		}
	}
}

static bool adds_filter(long number, long operation, long mode)
{
	if (number == SYS_seccomp)
		return (int)operation == SECCOMP_SET_MODE_FILTER;
	return number == SYS_prctl && (int)operation == PR_SET_SECCOMP &&
	       mode == SECCOMP_MODE_FILTER;
}

static void note_success(long number, long operation, long mode, long code)
{
	if (adds_filter(number, operation, mode))
		note((const void *)code);
	if (number == SYS_prctl && (int)operation == PR_SET_SYSCALL_USER_DISPATCH && !arch_active)
		STORE(&dispatches, mode != PR_SYS_DISPATCH_OFF, relaxed);
}

/* Another library's constructor may have come first. */
#define NEXT(name) (likely(next_##name) ? next_##name : (any_call *)libc_symbol(#name))

EXPORTED int wrapped_prctl(int option, long a, long b, long c, long d) __asm__("prctl");
EXPORTED long wrapped_syscall(long number, long a, long b, long c, long d, long e,
			      long f) __asm__("syscall");

int wrapped_prctl(int option, long a, long b, long c, long d)
{
	int result = (int)NEXT(prctl)(option, a, b, c, d);

	if (!result)
		note_success(SYS_prctl, option, a, b);
	return result;
}

static __attribute__((noinline)) long call_and_note(long number, long a, long b, long c, long d,
						    long e)
{
	long result = NEXT(syscall)(number, a, b, c, d, e);

	if (result >= 0)
		note_success(number, a, b, c);
	return result;
}

/* A forked child is dormant, but has its parent's registrations. */
static __attribute__((noinline)) long call_for_barrier(long command, long flags, long cpu)
{
	long result = NEXT(syscall)(SYS_membarrier, command, flags, cpu);

	if (result < 0 || (result = fence_hide_registration((int)command, result)) >= 0)
		return result;
	errno = (int)-result;
	return -1;
}

long wrapped_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if (unlikely(number == SYS_seccomp || number == SYS_prctl))
		return call_and_note(number, a, b, c, d, e);
	if (unlikely(number == SYS_membarrier))
		return call_for_barrier(a, b, c);
	return NEXT(syscall)(number, a, b, c, d, e, f);
}

bool early_filter_dispatches(void)
{
	return LOAD(&dispatches, relaxed);
}

bool early_filter_is_fatal(void)
{
	return LOAD(&any_is_fatal, relaxed);
}

static bool is_fatal(long number, const long args[6] __attribute__((unused)))
{
	return number < FILTER_KNOWN_CALLS && LOAD(&fatal_calls[number], relaxed);
}

void early_filter_report(void)
{
	char line[NAMES_IN_A_LINE * sizeof(base_set[0].name)];
	size_t used = 0, names = 0;

	STORE(&sys_is_forbidden, is_fatal, relaxed);
	for (size_t i = 0; i < ARRAY_SIZE(base_set); i++) {
		const struct call *call = &base_set[i];

		if (is_fatal(call->number, NULL) && (!i || call[-1].number != call->number)) {
			used += text_format(line + used, sizeof(line) - used, " %s", call->name);
			names++;
		}
		if (names == NAMES_IN_A_LINE || (names && i + 1 == ARRAY_SIZE(base_set))) {
			say("using kernel threads: the program's seccomp filter forbids%s", line);
			used = names = 0;
		}
	}
}
