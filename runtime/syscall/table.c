/* table.c - the route of every syscall. One that is not listed goes to the kernel, on the carrier.
 */
#include "sched/kernel/promote.h"
#include "syscall/calls.h"
#include "syscall/descriptor_calls.h"
#include "syscall/file/numbers.h"
#include "syscall/memory/stack_calls.h"
#include "syscall/private_call.h"
#include "syscall/signal/signals.h"

/* Newer than the oldest supported kernel headers. */
enum { SYS_FUTEX_WAKE = 454, SYS_FUTEX_WAIT, SYS_FUTEX_REQUEUE, TABLE_SIZE };

struct route {
	long (*handler)(struct thread *self);
	uint8_t counter;
	uint8_t promotion;
	bool may_block; /* so the handler runs as a coroutine */
};

static long promote_as_listed(struct thread *self);

static long refuse(struct thread *self __attribute__((unused)))
{
	return -ENOSYS;
}

/* clang-format off */
#define EMULATED(handler) { handler, COUNT_CALLS_EMULATED, 0, false }
#define EMULATED_BLOCKING(handler) { handler, COUNT_CALLS_EMULATED, 0, true }
#define WATCHED(handler) { handler, COUNT_CALLS_DIRECT, 0, false }
#define IO(handler) { handler, COUNT_CALLS_IO, 0, true }
#define POOL_IF_SLOW(handler) { handler, COUNT_CALLS_POOL, 0, true }
#define POOL POOL_IF_SLOW(call_on_pool)
#define PROMOTING(handler) { handler, COUNT_CALLS_PROMOTE, 0, true }
#define PROMOTE(reason) { promote_as_listed, COUNT_CALLS_PROMOTE, COUNT_PROMOTED_##reason, true }

static const struct route routes[TABLE_SIZE] = {
	/* Threads */
	[SYS_clone]			= EMULATED(call_clone),
	[SYS_clone3]			= EMULATED(call_clone),
	[SYS_exit]			= EMULATED(call_exit),
	[SYS_gettid]			= EMULATED(call_gettid),
	[SYS_set_tid_address]		= EMULATED(call_set_tid_address),
	[SYS_sched_yield]		= EMULATED(call_sched_yield),
	[SYS_arch_prctl]		= EMULATED(call_arch_prctl),
	[SYS_pkey_alloc]		= WATCHED(call_pkey_alloc),
	[SYS_rseq]			= EMULATED(refuse),

	/* Futexes, and the mappings that say which are shared */
	[SYS_futex]			= EMULATED(call_futex),
	[SYS_futex_waitv]		= EMULATED_BLOCKING(call_futex_waitv),
	[SYS_FUTEX_WAKE]		= EMULATED(call_futex_wake),
	[SYS_FUTEX_WAIT]		= EMULATED(call_futex_wait),
	[SYS_FUTEX_REQUEUE]		= EMULATED(call_futex_requeue),
	[SYS_set_robust_list]		= EMULATED(call_set_robust_list),
	[SYS_get_robust_list]		= EMULATED(call_get_robust_list),
	[SYS_mmap]			= WATCHED(call_mmap),
	[SYS_munmap]			= WATCHED(call_munmap),
	[SYS_mprotect]			= WATCHED(call_mprotect),
	[SYS_madvise]			= WATCHED(call_madvise),
	[SYS_pkey_mprotect]		= WATCHED(call_on_range),
	[SYS_mlock]			= WATCHED(call_on_range),
	[SYS_mlock2]			= WATCHED(call_on_range),
	[SYS_mbind]			= WATCHED(call_on_range),
	[SYS_mremap]			= WATCHED(call_mremap),
	[SYS_shmat]			= WATCHED(call_shmat),

	/* Time */
	[SYS_nanosleep]			= EMULATED(call_nanosleep),
	[SYS_clock_nanosleep]		= EMULATED(call_clock_nanosleep),
	[SYS_clock_gettime]		= EMULATED(call_clock_gettime),
	[SYS_clock_getres]		= EMULATED(call_clock_getres),
	[SYS_getrusage]			= EMULATED(call_getrusage),
	[SYS_alarm]			= WATCHED(call_setitimer),
	[SYS_setitimer]			= WATCHED(call_setitimer),
	[SYS_timer_create]		= EMULATED_BLOCKING(call_timer_create),
	[SYS_timer_settime]		= EMULATED(call_timer_settime),
	[SYS_timer_getoverrun]		= EMULATED(call_timer_getoverrun),
	[SYS_timer_delete]		= EMULATED(call_timer_delete),

	/* Signals */
	[SYS_rt_sigaction]		= EMULATED(call_rt_sigaction),
	[SYS_rt_sigprocmask]		= EMULATED(call_rt_sigprocmask),
	[SYS_rt_sigpending]		= EMULATED(call_rt_sigpending),
	[SYS_rt_sigreturn]		= EMULATED(call_rt_sigreturn),
	[SYS_sigaltstack]		= EMULATED(call_sigaltstack),
	[SYS_rt_sigsuspend]		= EMULATED(call_rt_sigsuspend),
	[SYS_rt_sigtimedwait]		= EMULATED_BLOCKING(call_rt_sigtimedwait),
	[SYS_pause]			= EMULATED(call_pause),
	[SYS_kill]			= WATCHED(call_kill),
	[SYS_rt_sigqueueinfo]		= WATCHED(call_kill),
	[SYS_pidfd_send_signal]		= WATCHED(call_kill),
	[SYS_tkill]			= EMULATED(call_tkill),
	[SYS_tgkill]			= EMULATED(call_tgkill),
	[SYS_rt_tgsigqueueinfo]		= EMULATED(call_rt_tgsigqueueinfo),

	/* Processes */
	[SYS_fork]			= PROMOTING(call_fork),
	[SYS_vfork]			= PROMOTING(call_fork),
	[SYS_execve]			= PROMOTING(call_execve),
	[SYS_execveat]			= PROMOTING(call_execve),
	[SYS_exit_group]		= EMULATED(call_exit_group),
	[SYS_wait4]			= POOL_IF_SLOW(call_wait),
	[SYS_waitid]			= POOL_IF_SLOW(call_wait),

	/* Identity and scheduling */
	[SYS_prctl]			= EMULATED_BLOCKING(call_prctl),
	[SYS_sched_getaffinity]		= EMULATED(call_get_scheduling),
	[SYS_sched_setaffinity]		= EMULATED_BLOCKING(call_set_scheduling),
	[SYS_sched_getparam]		= EMULATED(call_get_scheduling),
	[SYS_sched_getscheduler]	= EMULATED(call_get_scheduling),
	[SYS_sched_getattr]		= EMULATED(call_get_scheduling),
	[SYS_sched_rr_get_interval]	= EMULATED(call_get_scheduling),
	[SYS_getpriority]		= EMULATED(call_get_scheduling),
	[SYS_ioprio_get]		= EMULATED(call_get_scheduling),
	[SYS_sched_setparam]		= EMULATED_BLOCKING(call_set_scheduling),
	[SYS_sched_setscheduler]	= EMULATED_BLOCKING(call_set_scheduling),
	[SYS_sched_setattr]		= EMULATED_BLOCKING(call_set_scheduling),
	[SYS_setpriority]		= EMULATED_BLOCKING(call_set_scheduling),
	[SYS_ioprio_set]		= EMULATED_BLOCKING(call_set_scheduling),

	/* Other calls that take a thread's id */
	[SYS_getpgid]			= WATCHED(call_about_thread),
	[SYS_getsid]			= WATCHED(call_about_thread),
	[SYS_prlimit64]			= WATCHED(call_about_thread),
	[SYS_kcmp]			= WATCHED(call_about_thread),
	[SYS_process_vm_readv]		= WATCHED(call_about_thread),
	[SYS_process_vm_writev]		= WATCHED(call_about_thread),
	[SYS_move_pages]		= WATCHED(call_about_thread),
	[SYS_migrate_pages]		= WATCHED(call_about_thread),
	[SYS_capget]			= WATCHED(call_capabilities),

	/* Credentials */
	[SYS_setuid]			= EMULATED_BLOCKING(call_set_credentials),
	[SYS_setgid]			= EMULATED_BLOCKING(call_set_credentials),
	[SYS_setreuid]			= EMULATED_BLOCKING(call_set_credentials),
	[SYS_setregid]			= EMULATED_BLOCKING(call_set_credentials),
	[SYS_setresuid]			= EMULATED_BLOCKING(call_set_credentials),
	[SYS_setresgid]			= EMULATED_BLOCKING(call_set_credentials),
	[SYS_setgroups]			= EMULATED_BLOCKING(call_set_credentials),

	/* State that only a kernel thread can hold */
	[SYS_unshare]			= PROMOTING(call_unshare),
	[SYS_setns]			= PROMOTE(NAMESPACE),
	[SYS_setfsuid]			= PROMOTE(SECURITY),
	[SYS_setfsgid]			= PROMOTE(SECURITY),
	[SYS_capset]			= PROMOTING(call_capabilities),
	[SYS_seccomp]			= PROMOTE(SECURITY),
	[SYS_landlock_restrict_self]	= PROMOTE(SECURITY),
	[SYS_iopl]			= PROMOTE(SECURITY),
	[SYS_ioperm]			= PROMOTE(SECURITY),
	[SYS_set_mempolicy]		= PROMOTE(AFFINITY),
	[SYS_ptrace]			= PROMOTE(TRACING),
	[SYS_perf_event_open]		= PROMOTING(call_perf_event_open),
	[SYS_io_uring_enter]		= PROMOTING(call_io_uring_enter),
	[SYS_io_uring_register]		= PROMOTING(call_io_uring_register),
	[SYS_personality]		= PROMOTING(call_personality),
	[SYS_keyctl]			= PROMOTING(call_keyctl),
	[SYS_add_key]			= PROMOTING(call_keyctl),
	[SYS_request_key]		= PROMOTING(call_keyctl),

	/* Transfers */
	[SYS_read]			= IO(call_read_write),
	[SYS_write]			= IO(call_read_write),
	[SYS_readv]			= IO(call_read_write),
	[SYS_writev]			= IO(call_read_write),
	[SYS_recvfrom]			= IO(call_send_receive),
	[SYS_sendto]			= IO(call_send_receive),
	[SYS_recvmsg]			= IO(call_send_receive),
	[SYS_sendmsg]			= IO(call_send_receive),
	[SYS_pread64]			= IO(call_positioned),
	[SYS_pwrite64]			= IO(call_positioned),
	[SYS_preadv]			= IO(call_positioned),
	[SYS_pwritev]			= IO(call_positioned),
	[SYS_preadv2]			= IO(call_positioned),
	[SYS_pwritev2]			= IO(call_positioned),
	[SYS_fsync]			= IO(call_sync),
	[SYS_fdatasync]			= IO(call_sync),
	[SYS_sendfile]			= IO(call_sendfile),
	[SYS_splice]			= IO(call_splice),
	[SYS_tee]			= IO(call_splice),
	[SYS_vmsplice]			= IO(call_vmsplice),
	[SYS_copy_file_range]		= POOL,
	[SYS_recvmmsg]			= IO(call_mmsg),
	[SYS_sendmmsg]			= IO(call_mmsg),

	/* Waiting for many */
	[SYS_poll]			= IO(call_poll),
	[SYS_ppoll]			= IO(call_poll),
	[SYS_select]			= IO(call_select),
	[SYS_pselect6]			= IO(call_select),
	[SYS_epoll_ctl]			= WATCHED(call_epoll_ctl),
	[SYS_epoll_wait]		= IO(call_epoll_wait),
	[SYS_epoll_pwait]		= IO(call_epoll_wait),
	[SYS_epoll_pwait2]		= IO(call_epoll_wait),

	/* Descriptors */
	[SYS_socket]			= IO(call_socket),
	[SYS_socketpair]		= IO(call_socketpair),
	[SYS_accept]			= IO(call_accept),
	[SYS_accept4]			= IO(call_accept),
	[SYS_connect]			= IO(call_connect),
	[SYS_setsockopt]		= WATCHED(call_setsockopt),
	[SYS_pipe]			= IO(call_pipe),
	[SYS_pipe2]			= IO(call_pipe),
	[SYS_eventfd]			= IO(call_eventfd),
	[SYS_eventfd2]			= IO(call_eventfd),
	[SYS_close]			= IO(call_close),
	[SYS_close_range]		= IO(call_close_range),
	[SYS_dup]			= IO(call_dup),
	[SYS_dup2]			= IO(call_dup2),
	[SYS_dup3]			= IO(call_dup2),
	[SYS_fcntl]			= IO(call_fcntl_with_ids),
	[SYS_ioctl]			= IO(call_ioctl),
	[SYS_flock]			= POOL_IF_SLOW(call_flock),

	/* Other calls that make a descriptor */
	[SYS_epoll_create]		= IO(call_creating),
	[SYS_epoll_create1]		= IO(call_creating),
	[SYS_timerfd_create]		= IO(call_creating),
	[SYS_signalfd]			= IO(call_signalfd),
	[SYS_signalfd4]			= IO(call_signalfd),
	[SYS_inotify_init]		= IO(call_creating),
	[SYS_inotify_init1]		= IO(call_creating),
	[SYS_fanotify_init]		= IO(call_creating),
	[SYS_memfd_create]		= IO(call_creating),
	[SYS_memfd_secret]		= IO(call_creating),
	[SYS_userfaultfd]		= IO(call_creating),
	[SYS_pidfd_open]		= IO(call_pidfd_open),
	[SYS_pidfd_getfd]		= IO(call_creating),
	[SYS_mq_open]			= IO(call_creating),
	[SYS_io_uring_setup]		= IO(call_io_uring_setup),
	[SYS_open_by_handle_at]		= IO(call_creating),
	[SYS_open_tree]			= IO(call_creating),
	[SYS_fsopen]			= IO(call_creating),
	[SYS_fsmount]			= IO(call_creating),
	[SYS_fspick]			= IO(call_creating),

	/* Paths */
	[SYS_open]			= IO(call_open),
	[SYS_openat]			= IO(call_open),
	[SYS_openat2]			= IO(call_open),
	[SYS_creat]			= IO(call_open),
	[SYS_stat]			= IO(call_stat),
	[SYS_lstat]			= IO(call_stat),
	[SYS_newfstatat]		= IO(call_stat),
	[SYS_statx]			= IO(call_stat),
	[SYS_access]			= IO(call_access),
	[SYS_faccessat]			= IO(call_access),
	[SYS_faccessat2]		= IO(call_access),
	[SYS_readlink]			= IO(call_readlink),
	[SYS_readlinkat]		= IO(call_readlink),
	[SYS_chdir]			= IO(call_chdir),
	[SYS_fchdir]			= IO(call_chdir),
	[SYS_getdents]			= IO(call_getdents),
	[SYS_getdents64]		= IO(call_getdents),

	/* Calls that can only block */
	[SYS_msgsnd]			= POOL,
	[SYS_msgrcv]			= POOL,
	[SYS_semop]			= POOL,
	[SYS_semtimedop]		= POOL,
	[SYS_mq_timedsend]		= POOL,
	[SYS_mq_timedreceive]		= POOL,
	[SYS_io_getevents]		= POOL,
	[SYS_io_pgetevents]		= POOL_IF_SLOW(call_io_pgetevents),
	[SYS_io_destroy]		= POOL,
	[SYS_msync]			= POOL,
	[SYS_sync]			= POOL,
	[SYS_syncfs]			= POOL,
	[SYS_sync_file_range]		= POOL,
	[SYS_fallocate]			= POOL,
	[SYS_syslog]			= POOL,
};
/* clang-format on */

long call_on_pool(struct thread *self)
{
	return signals_catch_up(pool_syscall(self, self->call, self->context.args));
}

long call_promoted(struct thread *self, enum counter reason)
{
	long result = thread_promote(self, reason);

	return result ? result : call_directly(self);
}

static long promote_as_listed(struct thread *self)
{
	return call_promoted(self, routes[self->call].promotion);
}

static long catch_up_with_files(long result)
{
	return unlikely(LOAD(&files_may_signal, relaxed)) ? signals_catch_up(result) : result;
}

static long call_in_coroutine(struct thread *self)
{
	long (*handler)(struct thread *) = routes[self->call].handler;
	bool watching = unlikely(LOAD(&signalfd_signals, relaxed)) && signalfd_may_answer(self);
	long result = watching ? call_watching_signals(self, handler) : handler(self);

	if (unlikely(result == -EPIPE))
		signal_note_broken_pipe(self);
	return catch_up_with_files(result);
}

long syscall_dispatch(struct thread *self)
{
	unsigned number = (unsigned)self->context.result;

	if (unlikely(number > UINT16_MAX)) /* x32 calls among them */
		return private_call_dispatch(self);
	self->call = number;
	if (call_names_hidden(self))
		return -EBADF;
	if (number >= TABLE_SIZE || !routes[number].handler) {
		count(COUNT_CALLS_DIRECT);
		return catch_up_with_files(call_directly(self));
	}
	const struct route *route = &routes[number];

	count(route->counter);
	return route->may_block ? thread_call_blocking(self, call_in_coroutine) :
				  route->handler(self);
}

HOT_PATH struct context *syscall_enter(struct context *caller)
{
	struct thread *self = CONTAINER_OF(caller, struct thread, context);

	return sched_proceed(self, syscall_dispatch(self));
}
