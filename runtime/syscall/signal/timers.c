/* timers.c - the calls on POSIX timers. */
#include "syscall/signal/timers.h"

#include "sched/kernel/ids.h"
#include "sched/kernel/keeper.h"
#include "sched/kernel/limits.h"
#include "sched/kernel/promote.h"
#include "syscall/call/timeout.h"
#include "syscall/signal/calls.h"
#include "syscall/time/calls.h"

static long delete_timer(int id)
{
	struct thread_timer *timer = timer_lock_and_stop(id, &(struct itimerspec){ 0 });
	long result = sys(SYS_timer_delete, id);

	if (timer && timer->relay_id != id)
		sys(SYS_timer_delete, timer->relay_id);
	if (timer) {
		cpu_timer_stop_locked(timer);
		timer_forget_expiries_locked(timer);
		timer_drop_locked(timer);
	}
	unlock(&timers_lock);
	return result;
}

static long create_for_process(struct thread *self, clockid_t clock, const struct sigevent *event)
{
	long result = call_directly(self);

	if (!result && event->sigev_notify == SIGEV_SIGNAL &&
	    (clock == CLOCK_PROCESS_CPUTIME_ID || clock < 0))
		signal_note_cpu_timer(event->sigev_signo);
	return result;
}

/* Returns the id. See timer_departure.c for the main thread's. */
static long create_in_kernel(struct thread_timer *timer, const struct sigevent *asked)
{
	struct sigevent relayed = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = KICK_SIGNAL };
	struct sigevent native = timer_event_for_leader(timer);
	bool is_native =
		timer->target == process_id && (timer->measured || !timers_can_restore_ids());
	int id = -1;

	relayed.sigev_value.sival_ptr = timer;
	relayed._sigev_un._tid = keeper_tid();
	if (timer->target)
		asked = is_native ? &native : &relayed;
	long result = sys(SYS_timer_create, timer->kernel_clock, asked, &id);

	timer->relay_id = id;
	if (result || !is_native || timer->measured)
		return result ? result : id;
	result = sys(SYS_timer_create, timer->kernel_clock, &relayed, &timer->relay_id);
	if (result)
		sys(SYS_timer_delete, id);
	return result ? result : id;
}

/* The program's event is in `asked`, which is the default one unless `given`. */
static long create_locked(struct thread_timer *timer, const struct sigevent *asked, bool given)
{
	ASSERT_LOCKED(&timers_lock);
	timer->signal = asked->sigev_notify == SIGEV_NONE ? 0 : asked->sigev_signo;
	timer->value = asked->sigev_value;
	long id = create_in_kernel(timer, given ? asked : NULL);

	timer->id = (int)MAX(id, -1);
	timer->overrun = 0;
	if (!given)
		timer->value.sival_int = timer->id;
	STORE(&timer->queued, NULL, relaxed);
	timer_file_locked(timer);
	if (id >= 0 && !timer->target && timer->signal)
		signal_note_cpu_timer(timer->signal);
	return id;
}

/* The kernel's timer runs on it only once the runtime is dormant again. */
static clockid_t clock_for_departure(pid_t measured)
{
	enum { USER_TIME = 1, ALL_TIME = 2 }; /* the clock's kind */

	return user_clock_of(measured == process_id ? process_id : keeper_tid()) - USER_TIME +
	       ALL_TIME;
}

static long create_timer(struct thread *self)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM };
	clockid_t clock = INT_ARG(self, 0);
	pid_t measured = measured_thread(self, clock), target = 0, user_time_of = 0;

	if (ARG(self, 1) && USER_READ(&event, ARG(self, 1)))
		return -EFAULT;
	if (event.sigev_notify == SIGEV_THREAD_ID) {
		target = promoted_id_for(event._sigev_un._tid);
		if (!thread_find(target) || event.sigev_signo < 1 ||
		    event.sigev_signo > LAST_SIGNAL)
			return -EINVAL;
	}
	if (!target && !measured)
		return create_for_process(self, clock, &event);
	if (measured && !thread_find(measured))
		return -EINVAL;
	if (measured && counts_user_time(clock)) {
		long kthread = thread_promote_by_id(self, measured, COUNT_PROMOTED_TRACING);

		if (kthread < 0)
			return kthread == -ESRCH ? -EINVAL : kthread;
		clock = user_clock_of((pid_t)kthread);
		user_time_of = measured;
		measured = 0;
	}
	lock(&timers_lock);
	uint64_t target_key = timer_key_of_locked(target);
	uint64_t measured_key = timer_key_of_locked(measured);
	struct thread_timer *timer = target_key && measured_key ? timer_take_locked() : NULL;

	if (timer) {
		timer->target = target;
		timer->target_key = target_key;
		timer->measured = measured;
		timer->measured_key = measured_key;
		timer->user_time_of = user_time_of;
		timer->kernel_clock = measured ? clock_for_departure(measured) : clock;
	}
	int id = timer ? (int)create_locked(timer, &event, ARG(self, 1)) : -EAGAIN;

	unlock(&timers_lock);
	long result = id < 0 ? id : USER_WRITE(ARG(self, 2), &id);

	if (result && id >= 0)
		delete_timer(id);
	return result;
}

long call_timer_create(struct thread *self)
{
	const sigbits left_to_main = signals_left_to_main();
	long result = create_timer(self);

	if (result == -EAGAIN) {
		limits_reclaim(); /* idle stacks may hold the address space that its record needs */
		result = create_timer(self);
	}
	/* The leader may be waiting in the kernel for a signal that now needs a router. */
	if (signals_left_to_main() != left_to_main && main_thread->wait.reason == WAIT_SIGNAL)
		thread_alert(main_thread, ATTENTION_SIGNAL);
	return result;
}

static bool is_valid(struct timespec time)
{
	return time.tv_sec >= 0 && time.tv_nsec >= 0 && time.tv_nsec < SECOND;
}

static long set_on_thread_clock_locked(struct thread_timer *timer, const struct itimerspec *setting,
				       bool absolute, struct itimerspec *old)
{
	ASSERT_LOCKED(&timers_lock);
	*old = cpu_timer_setting_locked(timer);
	cpu_timer_stop_locked(timer);
	timer_forget_expiries_locked(timer);
	return cpu_timer_start_locked(timer, setting, absolute);
}

/* The program reads the thread's clock, which did not start with its kernel thread's. */
static void shift_to_kernel_clock(const struct thread_timer *timer, struct timespec *expiry)
{
	int64_t used = cpu_time_of(timer->user_time_of);
	struct timespec now;

	if (timespec_is_zero(*expiry) || used < 0 ||
	    sys(SYS_clock_gettime, timer->kernel_clock, &now))
		return;
	int64_t shifted = time_add(time_from_timespec(now), time_from_timespec(*expiry)) - used;

	*expiry = time_to_timespec(MAX(shifted, 1));
}

long call_timer_settime(struct thread *self)
{
	struct itimerspec setting, old = { 0 };
	bool absolute = ARG(self, 1) & TIMER_ABSTIME;
	long result;

	if (USER_READ(&setting, ARG(self, 2)))
		return call_directly(self);
	if (!is_valid(setting.it_value) || !is_valid(setting.it_interval))
		return -EINVAL;
	struct thread_timer *timer = timer_lock_and_stop(INT_ARG(self, 0), &old);

	if (timer && timer->user_time_of && absolute)
		shift_to_kernel_clock(timer, &setting.it_value);
	wakes_defer();
	if (timer_is_kernels(timer)) {
		if (timer)
			timer_forget_expiries_locked(timer);
		result = sys(SYS_timer_settime, ARG(self, 0), ARG(self, 1), &setting, &old);
	} else if (timer->measured) {
		result = set_on_thread_clock_locked(timer, &setting, absolute, &old);
	} else {
		timer_forget_expiries_locked(timer);
		timer_note_start_locked(timer, &setting, absolute);
		result = sys(SYS_timer_settime, timer->relay_id, ARG(self, 1), &setting, NULL);
	}
	unlock_and_wake(&timers_lock);
	if (!result && ARG(self, 3))
		result = USER_WRITE(ARG(self, 3), &old);
	return signals_catch_up(result);
}

long call_timer_gettime(struct thread *self)
{
	struct itimerspec setting;

	if (!timers_in_use())
		return call_directly(self);
	lock(&timers_lock);
	struct thread_timer *timer = timer_find_locked(INT_ARG(self, 0));
	long result = sys(SYS_timer_gettime, timer ? timer->relay_id : ARG(self, 0), &setting);

	if (timer && timer->measured)
		setting = cpu_timer_setting_locked(timer);
	else if (timer && timer->period.rests)
		setting = timer_setting_at_rest(timer);
	unlock(&timers_lock);
	return result ? result : USER_WRITE(ARG(self, 1), &setting);
}

long call_timer_getoverrun(struct thread *self)
{
	lock(&timers_lock);
	struct thread_timer *timer = timer_find_locked(INT_ARG(self, 0));
	long result = timer ? timer->overrun : sys(self->call, ARG(self, 0));

	unlock(&timers_lock);
	return result;
}

long call_timer_delete(struct thread *self)
{
	return signals_catch_up(delete_timer(INT_ARG(self, 0)));
}

long call_setitimer(struct thread *self)
{
	return signals_catch_up(call_directly(self));
}
