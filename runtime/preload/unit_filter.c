#include "preload/unit_filter.h"

#include <linux/sched.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "arch/context.h"
#include "base/options.h"
#include "base/text.h"

/* As any argument, this makes each call fail: it is no address, descriptor, pid or valid flags. */
#define SPOILT ((long)(0xffff800000000000 | CLONE_THREAD | CLONE_UNTRACED | CLONE_CHILD_SETTID))

/* The base set of docs/sandboxes.md, less systemd's @default. The trial's own come first: one to
 * reap the child, and two for the message. */
enum { REAPING, FOR_MESSAGE, FIRST_OTHER = FOR_MESSAGE + 2 };
/* clang-format off */
#define CALL(name) { SYS_##name, #name }
static const struct { uint16_t number; char name[22]; } calls[] = {
	CALL(wait4), CALL(poll), CALL(write),
	CALL(capget), CALL(clone), CALL(close), CALL(close_range), CALL(epoll_create1),
	CALL(epoll_ctl), CALL(epoll_pwait), CALL(epoll_pwait2), CALL(epoll_wait), CALL(eventfd2),
	CALL(fcntl), CALL(fstat), CALL(fstatfs), CALL(getcpu), CALL(getcwd), CALL(getdents64),
	CALL(getpriority), CALL(getrusage), CALL(getsockopt), CALL(ioctl), CALL(kill), CALL(lseek),
	CALL(madvise), CALL(newfstatat), CALL(open), CALL(openat), CALL(prctl), CALL(pread64),
	CALL(preadv2), CALL(pwritev2), CALL(read), CALL(readlink), CALL(readv), CALL(recvfrom),
	CALL(recvmsg), CALL(rt_sigaction), CALL(rt_sigpending), CALL(rt_sigprocmask),
	CALL(rt_sigtimedwait), CALL(rt_tgsigqueueinfo), CALL(sched_getparam),
	CALL(sched_getscheduler), CALL(select), CALL(sendmsg), CALL(sendto), CALL(sigaltstack),
	CALL(signalfd), CALL(signalfd4), CALL(statx), CALL(tgkill), CALL(timerfd_create),
	CALL(timerfd_gettime), CALL(timerfd_settime), CALL(tkill), CALL(uname), CALL(writev),
};
/* clang-format on */

static uint64_t filters_at_start;
static bool has_passed, is_refused[FIRST_OTHER];

static void read_count(const char *line, void *count)
{
	const char *digits = text_after(line, "Seccomp_filters:\t");

	if (digits)
		text_number(&digits, 10, count);
}

/* A unit can hide /proc, and have a filter all the same. */
static uint64_t count_filters(void)
{
	uint64_t count = 1;

	text_read_lines("/proc/self/status", read_count, &count);
	return count;
}

void unit_filter_note(char **environment)
{
	if (!environment_find(environment, "INVOCATION_ID"))
		return;
	filters_at_start = count_filters();
	stderr_keep_to_write(filters_at_start);
}

bool unit_filter_is_present(void)
{
	return filters_at_start;
}

static bool reaches_kernel(long number)
{
	long result = sys6(number, SPOILT, SPOILT, SPOILT, SPOILT, SPOILT, SPOILT);

	return result == -EINVAL || result == -EFAULT || result == -EBADF || result == -ESRCH ||
	       result == -ENOENT;
}

/* The child shares the memory, and leaves `next` at the first call that is refused. */
static void try_calls(void *next)
{
	volatile size_t *index = next;
	struct rlimit core = { 0, 0 };

	/* A limit of 1 keeps a core from a collector too, where 0 does not. */
	sys(SYS_prlimit64, 0, RLIMIT_CORE, NULL, &core);
	core.rlim_cur = MIN(core.rlim_max, 1);
	sys(SYS_prlimit64, 0, RLIMIT_CORE, &core, NULL);
	while (*index < ARRAY_SIZE(calls) && reaches_kernel(calls[*index].number))
		++*index;
	sys(SYS_exit, 0);
}

/* Returns the index of the first refused call from `next` on, the count of calls, or an error. With
 * no exit signal, the child is hidden from the program's own waits. */
static long first_refused(size_t next)
{
	static _Alignas(16) char stack[4 * KIB];
	const struct clone_args modern = { .flags = CLONE_VM | CLONE_VFORK };
	long child = arch_clone(SYS_clone3, (long[6]){ (long)&modern, CLONE_ARGS_SIZE_VER0 },
				try_calls, &next, stack + sizeof(stack));

	if (child == -ENOSYS) /* as glibc does */
		child = arch_clone(SYS_clone, (long[6]){ (long)modern.flags }, try_calls, &next,
				   stack + sizeof(stack));
	if (child < 0)
		return child;
	if (next < FIRST_OTHER)
		is_refused[next] = true;
	if (!is_refused[REAPING])
		sys(SYS_wait4, child, NULL, __WCLONE, NULL);
	return (long)next;
}

static bool is_forbidden(long number, const long args[6] __attribute__((unused)))
{
	for (size_t i = 0; i < FIRST_OTHER; i++)
		if (calls[i].number == number)
			return is_refused[i];
	return false;
}

const char *unit_filter_obstacle(void)
{
	static char reason[96];
	const char *lacking = NULL;

	stderr_keep_to_write(false);
	if (!filters_at_start || has_passed || count_filters() > filters_at_start)
		return NULL;
	for (long index = -1; index < FIRST_OTHER;) {
		if ((index = first_refused(index + 1)) < 0)
			return "no task is left to try the unit's SystemCallFilter";
		if (index != REAPING && index < (long)ARRAY_SIZE(calls))
			lacking = calls[index].name;
	}
	if ((has_passed = !lacking))
		return NULL;
	STORE(&sys_is_forbidden, is_forbidden, release);
	text_format(reason, sizeof(reason), "the unit's SystemCallFilter does not allow %s",
		    lacking);
	return reason;
}
