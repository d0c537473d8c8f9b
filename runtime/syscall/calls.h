/* calls.h - the handlers that the syscall table names, by family. See sched/switch.h for what a
 * handler may return; the table says which run as coroutines. */
#pragma once

#include "arch/user.h"
#include "io/pool.h"
#include "sched/wait.h"

/* An argument of the call in progress. */
#define ARG(self, index) ((self)->context.args[index])
#define INT_ARG(self, index) ((int)ARG(self, index))
#define POINTER_ARG(self, index) ((void *)ARG(self, index))

/* The syscall hook, and its body for a thread that has stopped at a call. */
struct context *syscall_enter(struct context *caller);
long syscall_dispatch(struct thread *self);

/* The call as the program made it: on the carrier, or from a coroutine on the pool. */
static inline long call_directly(struct thread *self)
{
	return thread_syscall(self, self->call, self->context.args);
}

long call_on_pool(struct thread *self);

/* From a coroutine: promotes the thread, then makes the call directly. */
long call_promoted(struct thread *self, enum counter reason);

/* thread.c */
unsigned threads_alive(void);
long call_clone(struct thread *self);
long call_exit(struct thread *self);
long call_gettid(struct thread *self);
long call_set_tid_address(struct thread *self);
long call_sched_yield(struct thread *self);
long call_arch_prctl(struct thread *self);
long call_pkey_alloc(struct thread *self);

/* futex.c, futex2.c, robust.c */
long call_futex(struct thread *self);
long call_futex_waitv(struct thread *self);
long call_futex_wake(struct thread *self);
long call_futex_wait(struct thread *self);
long call_futex_requeue(struct thread *self);
long call_set_robust_list(struct thread *self);
long call_get_robust_list(struct thread *self);

/* mappings.c */
long call_mmap(struct thread *self);
long call_munmap(struct thread *self);
long call_mprotect(struct thread *self);
long call_madvise(struct thread *self);
long call_mremap(struct thread *self);
long call_shmat(struct thread *self);

/* time.c */
long call_nanosleep(struct thread *self);
long call_clock_nanosleep(struct thread *self);
long call_clock_gettime(struct thread *self);
long call_clock_getres(struct thread *self);
long call_getrusage(struct thread *self);
/* The id of the thread that a clock measures, or 0 if it is some other clock. */
pid_t measured_thread(struct thread *self, clockid_t clock);
/* In nanoseconds, or -EINVAL if there is no such thread. */
int64_t cpu_time_of(pid_t id);

/* timers.c */
long call_timer_create(struct thread *self);
long call_timer_settime(struct thread *self);
long call_timer_getoverrun(struct thread *self);
long call_timer_delete(struct thread *self);
long call_setitimer(struct thread *self);

/* signalfd.c */
long call_signalfd(struct thread *self);

/* thread_ids.c */
long call_about_thread(struct thread *self);
/* capset as a coroutine. */
long call_capabilities(struct thread *self);
long call_pidfd_open(struct thread *self);
long call_perf_event_open(struct thread *self);
long call_fcntl_with_ids(struct thread *self);

/* kernel_state.c */
long unshare_for_child(struct thread *child, uint64_t flags);
long call_personality(struct thread *self);
long call_keyctl(struct thread *self);
long call_io_uring_setup(struct thread *self);
long call_io_uring_register(struct thread *self);
long call_io_uring_enter(struct thread *self);
long call_io_pgetevents(struct thread *self);

/* signal_calls.c, signal_delivery.c, signal_actions.c */
long call_rt_sigaction(struct thread *self);
long call_rt_sigprocmask(struct thread *self);
long call_rt_sigpending(struct thread *self);
long call_rt_sigsuspend(struct thread *self);
long call_rt_sigtimedwait(struct thread *self);
long call_rt_sigreturn(struct thread *self);
long call_sigaltstack(struct thread *self);
long call_pause(struct thread *self);
long call_kill(struct thread *self);
long call_tkill(struct thread *self);
long call_tgkill(struct thread *self);
long call_rt_tgsigqueueinfo(struct thread *self);

/* process.c */
/* Forgets the activation. No other kernel thread of the runtime may be left. */
void process_become_dormant(void);
long call_fork(struct thread *self);
long call_execve(struct thread *self);
long call_exit_group(struct thread *self);
long call_wait(struct thread *self);

/* identity.c, credentials.c */
long call_prctl(struct thread *self);
long call_get_scheduling(struct thread *self);
long call_set_scheduling(struct thread *self);
long call_set_credentials(struct thread *self);

/* transfer.c, files.c, sockets.c */
long call_read_write(struct thread *self);
long call_send_receive(struct thread *self);
long call_positioned(struct thread *self);
long call_sync(struct thread *self);
long call_socket(struct thread *self);
long call_socketpair(struct thread *self);
long call_accept(struct thread *self);
long call_unless_nonblocking(struct thread *self);
long call_setsockopt(struct thread *self);

/* descriptors.c */
long call_close(struct thread *self);
long call_close_range(struct thread *self);
long call_dup(struct thread *self);
long call_dup2(struct thread *self);
long call_pipe(struct thread *self);
long call_eventfd(struct thread *self);
long call_fcntl(struct thread *self);
long call_flock(struct thread *self);
long call_ioctl(struct thread *self);

/* poll.c */
long call_poll(struct thread *self);
long call_select(struct thread *self);
long call_epoll_wait(struct thread *self);
