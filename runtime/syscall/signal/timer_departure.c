/* timer_departure.c - leaves the timers to the kernel, when the runtime becomes dormant again.
 *
 * The program knows a timer by its id, so the kernel's timer of that id must be the one that Linux
 * would have made. It is so from the start, unless it has to kick the keeper for the main thread.
 * Then it is made again with its id; or, before Linux 6.15, a second timer does the kicking. The
 * keeper, which ends here, stands for the threads that have ended. */
#include <sys/prctl.h>

#include "syscall/call/timeout.h"
#include "syscall/signal/timers.h"

/* Newer than the oldest supported kernel headers. */
enum { PRCTL_RESTORE_IDS = 77, RESTORE_ON = 1, RESTORE_GET = 2 };

bool timers_can_restore_ids(void)
{
	return kernel_is_at_least(6, 15);
}

static bool must_be_made_again(const struct thread_timer *timer)
{
	return timer_is_relayed(timer) && timer->target == process_id &&
	       timer->relay_id == timer->id;
}

/* The expiries that its pending signal stands for, and in `queued` that signal if it is here. */
static uint64_t count_pending_locked(struct thread_timer *timer, struct signal_info **queued)
{
	ASSERT_LOCKED(&main_thread->lock);
	*queued = timer->target == process_id ?
			  signal_of_timer_locked(main_thread, timer->id, &timer->queued) :
			  NULL;
	if (*queued)
		return 1 + timer->missed + signal_info_expand(*queued).si_overrun;
	if (timer->cpu.is_sent && signals_of_process() & ~OPEN_SIGNALS & SIGBIT(timer->signal))
		return 1 + timer->missed;
	return 0;
}

/* A periodic timer whose signal is pending is set into the past. The kernel then sends that signal
 * itself, and counts the overruns. */
static void stop(struct thread_timer *timer)
{
	struct itimerspec old = { 0 };
	struct signal_info *queued;
	struct timespec now = { 0, 0 };

	timer_lock_and_stop(timer->id, &old);
	if (timer->measured) {
		old = cpu_timer_setting_locked(timer);
		cpu_timer_stop_locked(timer);
	}
	int64_t left = time_from_timespec(old.it_value), span = time_from_timespec(old.it_interval);

	timer->departure.runs = left;
	if (!timer->measured && timer->period.span)
		left = timer->period.next - clock_read(timer->period.clock);
	lock(&main_thread->lock);
	int64_t behind = (int64_t)count_pending_locked(timer, &queued) * span;

	if (timer->departure.runs && behind >= MAX(left, 1)) {
		left -= behind;
		if (queued)
			signal_remove_locked(main_thread, queued);
	}
	unlock(&main_thread->lock);
	sys(SYS_clock_gettime, timer->kernel_clock, &now);
	timer->departure.at = time_add(time_from_timespec(now), left);
	timer->departure.span = span;
	unlock(&timers_lock);
}

bool timers_stop_for_departure(void)
{
	for (struct thread_timer *timer = NULL; (timer = timer_next_for_thread(timer));)
		if (must_be_made_again(timer) && sys(SYS_prctl, PRCTL_RESTORE_IDS, RESTORE_GET) < 0)
			return false;
	for (struct thread_timer *timer = NULL; (timer = timer_next_for_thread(timer));)
		stop(timer);
	return true;
}

static void make_again(const struct thread_timer *timer)
{
	struct sigevent event = timer_event_for_leader(timer);
	long mode = sys(SYS_prctl, PRCTL_RESTORE_IDS, RESTORE_GET);
	int id = timer->id;

	sys(SYS_timer_delete, id);
	sys(SYS_prctl, PRCTL_RESTORE_IDS, RESTORE_ON);
	sys(SYS_timer_create, timer->kernel_clock, &event, &id);
	sys(SYS_prctl, PRCTL_RESTORE_IDS, mode);
}

static void start(const struct thread_timer *timer)
{
	/* Setting the clock does not affect a span. */
	bool is_span =
		timer->kernel_clock == CLOCK_REALTIME && timer->period.clock == CLOCK_MONOTONIC;
	int64_t left = is_span ? timer->departure.at - clock_read(CLOCK_REALTIME) : 0;
	struct itimerspec setting = {
		time_to_timespec(timer->departure.span),
		time_to_timespec(left > 0 ? left : MAX(timer->departure.at, 1)),
	};

	sys(SYS_timer_settime, timer->id, left > 0 ? 0 : TIMER_ABSTIME, &setting);
}

void timers_hand_over(void)
{
	for (struct thread_timer *timer = NULL; (timer = timer_next_for_thread(timer));) {
		if (timer->relay_id != timer->id)
			sys(SYS_timer_delete, timer->relay_id);
		else if (must_be_made_again(timer))
			make_again(timer);
		if (timer->departure.runs)
			start(timer);
	}
}
