/* Threads work under filters that kill for whatever they do not list. One from before the first
 * thread must list weft's base set; a later one only rt_sigreturn besides. */
#include "filters.h"
#include <poll.h>
#include <sys/socket.h>

enum { THREADS = 16, ROUNDS = 50 };

#define OWN_CALLS                                                                                 \
	SYS_read, SYS_write, SYS_futex, SYS_mmap, SYS_munmap, SYS_mprotect, SYS_madvise, SYS_brk, \
		SYS_clone, SYS_clone3, SYS_exit, SYS_exit_group, SYS_rt_sigprocmask,              \
		SYS_rt_sigaction, SYS_rseq, SYS_set_robust_list, SYS_clock_nanosleep,             \
		SYS_getrandom, SYS_poll, SYS_rt_sigreturn

/* As in docs/sandboxes.md. */
#define BASE_SET                                                                                 \
	SYS_arch_prctl, SYS_capget, SYS_clock_getres, SYS_clock_gettime, SYS_clone, SYS_close,   \
		SYS_close_range, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait,              \
		SYS_epoll_pwait2, SYS_epoll_wait, SYS_eventfd2, SYS_exit, SYS_exit_group,        \
		SYS_fcntl, SYS_fstat, SYS_fstatfs, SYS_futex, SYS_get_robust_list, SYS_getcpu,   \
		SYS_getcwd, SYS_getdents64, SYS_getpgrp, SYS_getpid, SYS_getpriority,            \
		SYS_getrlimit, SYS_getrusage, SYS_getsockopt, SYS_gettid, SYS_getuid, SYS_ioctl, \
		SYS_kill, SYS_lseek, SYS_madvise, SYS_mmap, SYS_mprotect, SYS_munmap,            \
		SYS_nanosleep, SYS_newfstatat, SYS_open, SYS_openat, SYS_poll, SYS_prctl,        \
		SYS_pread64, SYS_preadv2, SYS_prlimit64, SYS_pwritev2, SYS_read, SYS_readlink,   \
		SYS_readv, SYS_recvfrom, SYS_recvmsg, SYS_rseq, SYS_rt_sigaction,                \
		SYS_rt_sigpending, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigtimedwait,    \
		SYS_rt_tgsigqueueinfo, SYS_sched_getaffinity, SYS_sched_getparam,                \
		SYS_sched_getscheduler, SYS_sched_yield, SYS_select, SYS_sendmsg, SYS_sendto,    \
		SYS_set_robust_list, SYS_set_tid_address, SYS_sigaltstack, SYS_signalfd,         \
		SYS_signalfd4, SYS_statx, SYS_tgkill, SYS_timerfd_create, SYS_timerfd_gettime,   \
		SYS_timerfd_settime, SYS_tkill, SYS_uname, SYS_write, SYS_writev

static const int own_calls[] = { OWN_CALLS }, with_base_set[] = { OWN_CALLS, BASE_SET };
static const int seldom_allowed[] = {
	SYS_tgkill,   SYS_tkill,    SYS_epoll_pwait2, SYS_preadv2,
	SYS_pwritev2, SYS_recvfrom, SYS_sendto,	      SYS_getsockopt
};
static int ends[THREADS];
static pthread_barrier_t everyone;

static void allow_own_calls(unsigned flags)
{
	filter_calls(own_calls, COUNT(own_calls), SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS,
		     flags);
}

static void *talker(void *me)
{
	struct pollfd input = { ends[(long)me], POLLIN, 0 };

	for (int round = 0; round < ROUNDS; round++) {
		pthread_barrier_wait(&everyone);
		put(input.fd, 'x');
		if (round % 10 == 0)
			sleep_ms(1), EQ(poll(&input, 1, -1), 1);
		get(input.fd);
	}
	return NULL;
}

static void *nothing(void *arg)
{
	return arg;
}

static void *confined_talker(void *me)
{
	if ((long)me % 3 == 0)
		allow_own_calls(0);
	return talker(me);
}

static void before_threads(long flags)
{
	filter_calls(with_base_set, COUNT(with_base_set), SECCOMP_RET_ALLOW,
		     SECCOMP_RET_KILL_PROCESS, flags);
	run_threads(THREADS, talker);
}

static void on_some_threads(long unused __attribute__((unused)))
{
	run_threads(THREADS, confined_talker);
}

static void on_last_thread(long flags)
{
	join(start(nothing, 0));
	allow_own_calls(flags);
	run_threads(THREADS, talker);
}

static void *denier(void *me)
{
	if (!me)
		filter_calls(seldom_allowed, COUNT(seldom_allowed), SECCOMP_RET_KILL_PROCESS,
			     SECCOMP_RET_ALLOW, SECCOMP_FILTER_FLAG_TSYNC);
	return talker(me);
}

static void on_all_threads(long unused __attribute__((unused)))
{
	run_threads(THREADS, denier);
}

int main(void)
{
	pthread_barrier_init(&everyone, NULL, THREADS);
	for (int i = 0; i < THREADS; i += 2)
		OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends + i));
	return fails_apart("before threads", before_threads, 0) |
	       fails_apart("on some threads", on_some_threads, 0) |
	       fails_apart("on the last thread", on_last_thread, 0) |
	       fails_apart("on the last thread, for all", on_last_thread,
			   SECCOMP_FILTER_FLAG_TSYNC) |
	       fails_apart("on all threads", on_all_threads, 0);
}
