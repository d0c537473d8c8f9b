#include "sched/kernel/keeper.h"

#include <linux/close_range.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#include "sched/carrier.h"
#include "sched/hooks.h"
#include "sched/wait.h"

/* Stays blocked and pending on the keeper, so that its signalfd is ready whenever any signal is
 * sent, even to another kernel thread. The kernel is never told to ignore this one. */
#define MARKER_SIGNAL SIGFPE
#define AUDIT_SPAN (5 * MILLISECOND)

enum { SOURCE_SIGNALS, SOURCE_CLOCK, SOURCES };

static PER_ACTIVATION struct {
	struct kthread *kthread;
	long epoll, clock;
	long failure;
	_Atomic uint32_t ready;
	_Atomic bool stopping;
	void (*_Atomic audit)(void);
	int64_t audited_at;
	bool audit_due;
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
	const sigbits blocked = ~OPEN_SIGNALS | SIGBIT(MARKER_SIGNAL);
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

/* Returns how many milliseconds the next wait may last. */
static int audit_when_due(bool signalled)
{
	void (*audit)(void) = LOAD(&keeper.audit, relaxed);
	int64_t now = clock_now();

	keeper.audit_due |= signalled;
	if (!audit || !keeper.audit_due)
		return -1;
	if (now - keeper.audited_at < AUDIT_SPAN)
		return AUDIT_SPAN / MILLISECOND;
	keeper.audit_due = false;
	keeper.audited_at = now;
	audit();
	return -1;
}

void keeper_set_audit(void (*audit)(void))
{
	STORE(&keeper.audit, audit, relaxed);
}

static void keep(struct kthread *self __attribute__((unused)))
{
	/* Signals come in only during the wait, so that no nudge falls between two waits. */
	const sigbits while_waiting = ~OPEN_SIGNALS | SIGBIT(MARKER_SIGNAL);
	struct epoll_event events[SOURCES];
	int timeout = -1;

	kthread_set_name("weft-keeper");
	sys_sigmask(SIG_SETMASK, ~FAULT_SIGNALS | SIGBIT(MARKER_SIGNAL));
	sys(SYS_tkill, sys(SYS_gettid), MARKER_SIGNAL);
	keeper.failure = open_sources();
	STORE(&keeper.ready, true, release);
	sys_futex_wake(&keeper.ready);
	while (!keeper.failure && !LOAD(&keeper.stopping, acquire)) {
		long ready = sys(SYS_epoll_pwait, keeper.epoll, events, SOURCES, timeout,
				 &while_waiting, sizeof(while_waiting));

		for (long i = 0; i < ready; i++) {
			if (events[i].data.u32 == SOURCE_CLOCK) {
				await_clock_change();
				thread_search(wake_if_on_wall_clock, NULL);
			}
		}
		sched_hooks.route_signals();
		timeout = audit_when_due(ready != 0);
	}
}

long keeper_start(void)
{
	keeper.kthread = kthread_new(KTHREAD_SERVICE);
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

void keeper_resume(void)
{
	sys(SYS_tgkill, process_id, keeper_tid(), MARKER_SIGNAL);
}
