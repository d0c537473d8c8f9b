#include "sched/kernel/keeper.h"

#include <linux/close_range.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

#include "sched/base/hooks.h"
#include "sched/carrier.h"
#include "sched/kernel/roster.h"
#include "sched/wait.h"

/* Stays blocked and pending on the keeper, so that its signalfd is ready whenever any signal is
 * sent, even to another kernel thread. The kernel is never told to ignore this one. */
#define MARKER_SIGNAL SIGFPE
#define AUDIT_SPAN (5 * MILLISECOND)
#define DOZE (200 * MICROSECOND)

enum { SOURCE_SIGNALS, SOURCE_CLOCK, SOURCES };

static PER_ACTIVATION struct {
	struct kthread *kthread;
	long epoll, clock;
	long failure;
	void (*first_job)(void);
	_Atomic uint32_t ready;
	_Atomic bool stopping;
	bool (*audit)(bool signalled);
	int64_t (*review)(void);
	_Atomic sigbits unblocked, in_force;
	_Atomic uint32_t masks_asked, masks_applied;
	_Atomic uint32_t handlers_asked, handlers_run;
	_Atomic uint32_t nudges_heard;
	uint32_t rounds;
	int64_t audited_at, woken_at;
	unsigned false_alarms;
	bool audit_due, audit_goes_on;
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
	bool has_timer = LOAD(&t->wait.timer.wheel, relaxed) || promotion_of(t) || lease_of(t);

	if (has_timer && t->wait.clock != CLOCK_MONOTONIC)
		thread_wake(t);
	return false;
}

/* Returns when to come back. */
static int64_t audit_when_due(bool signalled)
{
	int64_t now = clock_now();

	keeper.audit_due |= signalled;
	if (!keeper.audit_due && !keeper.audit_goes_on)
		return NEVER;
	if (now - keeper.audited_at < AUDIT_SPAN)
		return keeper.audited_at + AUDIT_SPAN;
	keeper.audited_at = now;
	keeper.audit_goes_on = keeper.audit(keeper.audit_due);
	keeper.audit_due = false;
	return keeper.audit_goes_on ? now + AUDIT_SPAN : NEVER;
}

void keeper_set_duties(bool (*audit)(bool), int64_t (*review)(void))
{
	keeper.audit = audit;
	keeper.review = review;
}

/* The keeper's mask outside its wait. Nudges come in only during the wait, so that none falls
 * between two waits. */
static sigbits usual_mask(sigbits unblocked)
{
	return (~FAULT_SIGNALS | SIGBIT(MARKER_SIGNAL)) & ~unblocked;
}

static void apply_mask(void)
{
	uint32_t asked = LOAD(&keeper.masks_asked, seq_cst);

	if (asked == LOAD(&keeper.masks_applied, relaxed))
		return;
	sigbits unblocked = LOAD(&keeper.unblocked, seq_cst);

	sys_sigmask(SIG_SETMASK, usual_mask(unblocked));
	STORE(&keeper.in_force, unblocked, release); /* pairs with keeper_may_take() */
	STORE(&keeper.masks_applied, asked, seq_cst);
	sys_futex_wake(&keeper.masks_applied);
}

void keeper_set_unblocked(sigbits set)
{
	if (EXCHANGE(&keeper.unblocked, set, seq_cst) == set)
		return;
	FETCH(add, &keeper.masks_asked, 1, seq_cst);
	if (kthread_self() == keeper.kthread)
		apply_mask();
	else
		keeper_nudge();
}

sigbits keeper_may_take(void)
{
	return LOAD(&keeper.unblocked, relaxed) | LOAD(&keeper.in_force, acquire);
}

static void await_count(_Atomic uint32_t *count, uint32_t asked)
{
	for (uint32_t seen; (int32_t)(asked - (seen = LOAD(count, seq_cst))) > 0;)
		await_peer(count, seen, NULL);
}

void keeper_await_mask(void)
{
	await_count(&keeper.masks_applied, LOAD(&keeper.masks_asked, seq_cst));
}

void keeper_await_handlers(void)
{
	uint32_t asked = FETCH(add, &keeper.handlers_asked, 1, seq_cst) + 1;

	keeper_nudge();
	await_count(&keeper.handlers_run, asked);
}

/* It routes once between two answers. */
void keeper_await_routing(void)
{
	keeper_await_handlers();
	keeper_await_handlers();
}

static sigbits waiting_mask(void)
{
	return usual_mask(LOAD(&keeper.in_force, relaxed)) &
	       ~(OPEN_SIGNALS & ~SIGBIT(MARKER_SIGNAL));
}

uint32_t keeper_round(void)
{
	return keeper.rounds;
}

static void run_handlers(void)
{
	keeper.rounds++;
	sys_sigmask(SIG_SETMASK, waiting_mask());
	sys_sigmask(SIG_SETMASK, usual_mask(LOAD(&keeper.in_force, relaxed)));
}

/* A wait that ends with an event leaves its signals pending. */
static void run_handlers_if_asked(void)
{
	uint32_t asked = LOAD(&keeper.handlers_asked, seq_cst);

	if (asked == LOAD(&keeper.handlers_run, relaxed))
		return;
	run_handlers();
	STORE(&keeper.handlers_run, asked, seq_cst);
	sys_futex_wake(&keeper.handlers_run);
}

/* Returns false if the time ran out. */
static bool listen(int timeout, const sigbits *mask)
{
	struct epoll_event events[SOURCES];
	long ready =
		sys(SYS_epoll_pwait, keeper.epoll, events, SOURCES, timeout, mask, sizeof(*mask));

	for (long i = 0; i < ready; i++) {
		if (events[i].data.u32 == SOURCE_CLOCK) {
			await_clock_change();
			thread_search(wake_if_on_wall_clock, NULL);
		}
	}
	return ready;
}

void keeper_forget_signals(void)
{
	listen(0, NULL);
}

static int milliseconds_until(int64_t deadline)
{
	int64_t left = deadline - clock_now();

	return deadline == NEVER ? -1 : (int)(MAX(left, 0) / MILLISECOND + 1);
}

bool keeper_is_nudged(void)
{
	return LOAD(&keeper.kthread->kicks.begun, seq_cst) != LOAD(&keeper.nudges_heard, seq_cst);
}

/* Every signal wakes the keeper, even a trap, whose cost that doubles. So in a storm of false
 * alarms it listens only now and then. A nudge or a fatal signal ends the doze. */
static void doze_in_storm(struct kthread *self, sigbits mask)
{
	enum { STORM = 8 };
	int64_t now = clock_now();

	keeper.false_alarms = now - keeper.woken_at < DOZE ? keeper.false_alarms + 1 : 0;
	if (keeper.false_alarms > STORM) {
		mask = sys_sigmask(SIG_SETMASK, mask);
		kthread_sleep(self, now + DOZE);
		sys_sigmask(SIG_SETMASK, mask);
		now = clock_now();
	}
	keeper.woken_at = now;
}

/* Returns false if the time ran out. */
static bool await_news(struct kthread *self, int64_t deadline)
{
	/* A sample wakes the keeper too, which must not take it from the thread that earned it. */
	const sigbits while_waiting = waiting_mask() | SIGBIT(SIGPROF) | SIGBIT(SIGVTALRM);
	uint32_t sent = LOAD(&self->kicks.sent, seq_cst);

	if (sent == LOAD(&keeper.nudges_heard, relaxed)) {
		uint32_t signals_seen = LOAD(&self->signals_seen, relaxed);

		if (!keeper_is_nudged())
			doze_in_storm(self, while_waiting);
		if (LOAD(&self->signals_seen, relaxed) != signals_seen)
			return true;
		if (keeper_is_nudged()) /* its signal may have come before it was counted */
			deadline = MIN(deadline, clock_now());
		return listen(milliseconds_until(deadline), &while_waiting);
	}
	keeper.false_alarms = 0;
	run_handlers(); /* those that are counted are here by now */
	STORE(&keeper.nudges_heard, sent, seq_cst);
	return true;
}

static void keep(struct kthread *self)
{
	int64_t deadline = NEVER;

	kthread_set_name("weft-keeper");
	sys_sigmask(SIG_SETMASK, usual_mask(0));
	sys(SYS_tkill, sys(SYS_gettid), MARKER_SIGNAL);
	keeper.failure = open_sources();
	if (!keeper.failure)
		keeper.first_job();
	keeper.audited_at = clock_now(); /* activation takes in what was pending before */
	STORE(&keeper.ready, true, release);
	sys_futex_wake(&keeper.ready);
	while (!keeper.failure && !LOAD(&keeper.stopping, acquire)) {
		bool signalled = await_news(self, deadline);

		run_handlers_if_asked();
		/* A kick can merge with a timer's signal, which the kernel drops if the timer is
		 * set. */
		kthread_answer_kick(self);
		apply_mask();
		if (sched_hooks.route_signals())
			keeper.false_alarms = 0;
		/* In this order: an audit forgets signals that the review must follow. */
		int64_t audit_at = audit_when_due(signalled), review_at = keeper.review();
		int64_t retire_at = kthread_retire_ended(clock_now());

		deadline = MIN(MIN(review_at, audit_at), retire_at);
	}
	/* Whoever has the roster's lock, which the exit needs, may be waiting for an answer. */
	sys_sigmask(SIG_UNBLOCK, SIGBIT(KICK_SIGNAL));
}

long keeper_start(void (*first_job)(void))
{
	keeper.first_job = first_job;
	keeper.kthread = kthread_new(KTHREAD_SERVICE);
	return keeper.kthread ? kthread_start(keeper.kthread, keep) : -ENOMEM;
}

long keeper_await_start(void)
{
	while (!LOAD(&keeper.ready, acquire))
		await_peer(&keeper.ready, false, NULL);
	return keeper.failure;
}

void keeper_stop(void)
{
	STORE(&keeper.stopping, true, release);
	keeper_nudge();
}

void keeper_nudge(void)
{
	if (keeper.kthread)
		kthread_kick(keeper.kthread);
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
	keeper_nudge();
}
