#include "sched/keeper.h"

#include <linux/close_range.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#include "sched/hooks.h"
#include "sched/wait.h"

enum { SOURCE_SIGNALS, SOURCE_CLOCK, SOURCES };

static PER_ACTIVATION struct {
	struct kthread *kthread;
	long epoll, clock;
	long failure;
	_Atomic uint32_t ready;
	_Atomic bool stopping;
} keeper;

static long watch(long fd, unsigned source)
{
	struct epoll_event event = { EPOLLIN | EPOLLET, { .u32 = source } };

	return fd < 0 ? fd : sys(SYS_epoll_ctl, keeper.epoll, EPOLL_CTL_ADD, fd, &event);
}

static void await_clock_change(void)
{
	const struct itimerspec never = { .it_value = { NEVER / SECOND - 1, 0 } };

	sys(SYS_timerfd_settime, keeper.clock, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never);
}

static long open_sources(void)
{
	const sigbits blocked = ~OPEN_SIGNALS;
	long result = sys(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE);

	if (result < 0)
		return result;
	keeper.epoll = sys(SYS_epoll_create1, EPOLL_CLOEXEC);
	if (keeper.epoll < 0)
		return keeper.epoll;
	keeper.clock = sys(SYS_timerfd_create, CLOCK_REALTIME, TFD_CLOEXEC);
	await_clock_change();
	/* The signalfd is never read: a signal stays with the kernel until a thread takes it. */
	result = watch(sys(SYS_signalfd4, -1, &blocked, sizeof(blocked), SFD_CLOEXEC),
		       SOURCE_SIGNALS);
	return result < 0 ? result : watch(keeper.clock, SOURCE_CLOCK);
}

static bool wake_if_on_wall_clock(struct thread *t, void *unused __attribute__((unused)))
{
	if (LOAD(&t->timer.wheel, relaxed) && t->wait_clock != CLOCK_MONOTONIC)
		thread_wake(t);
	return false;
}

static void keep(struct kthread *self __attribute__((unused)))
{
	/* Signals come in only during the wait, so that no nudge falls between two waits. */
	const sigbits while_waiting = ~OPEN_SIGNALS;
	struct epoll_event events[SOURCES];

	kthread_set_name("weft-keeper");
	sys_sigmask(SIG_SETMASK, ~FAULT_SIGNALS);
	keeper.failure = open_sources();
	STORE(&keeper.ready, true, release);
	sys_futex_wake(&keeper.ready);
	while (!keeper.failure && !LOAD(&keeper.stopping, acquire)) {
		long ready = sys(SYS_epoll_pwait, keeper.epoll, events, SOURCES, -1, &while_waiting,
				 sizeof(while_waiting));

		for (long i = 0; i < ready; i++) {
			if (events[i].data.u32 == SOURCE_CLOCK) {
				await_clock_change();
				thread_search(wake_if_on_wall_clock, NULL);
			}
		}
		sched_hooks.route_signals();
	}
}

long keeper_start(void)
{
	keeper.kthread = kthread_new(KTHREAD_SERVICE, sizeof(struct kthread));
	long result = keeper.kthread ? kthread_start(keeper.kthread, keep) : -ENOMEM;

	while (!result && !LOAD(&keeper.ready, acquire))
		sys_futex_wait(&keeper.ready, false, NULL);
	return result ? result : keeper.failure;
}

void keeper_stop(void)
{
	STORE(&keeper.stopping, true, release);
	keeper_nudge();
}

void keeper_nudge(void)
{
	if (keeper.kthread)
		kthread_poke(keeper.kthread);
}

long keeper_run(long (*function)(void *), void *data)
{
	return kthread_run_on(keeper.kthread, function, data);
}

pid_t keeper_tid(void)
{
	return LOAD(&keeper.kthread->tid, relaxed);
}
