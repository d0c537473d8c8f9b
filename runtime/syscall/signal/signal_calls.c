/* signal_calls.c - the calls that block, await and send signals. */
#include "io/pool.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/lease.h"
#include "sched/kernel/promote.h"
#include "syscall/call/timeout.h"
#include "syscall/signal/calls.h"
#include "syscall/signal/signals.h"
#include "syscall/signal/stops.h"

static long read_set(sigbits *set, const void *address, size_t size)
{
	return size != sizeof(*set) ? -EINVAL : USER_READ(set, address);
}

long signal_swap_mask(struct thread *self, const sigbits *mask, size_t size)
{
	sigbits set;
	long result = mask ? read_set(&set, mask, size) : 0;

	if (!mask || result)
		return result;
	self->signals.saved_mask = signal_mask(self);
	self->signals.restores_mask = true;
	signal_set_mask(self, set);
	return 0;
}

void signal_restore_mask(struct thread *self)
{
	/* A claimed signal's handler runs under the temporary mask, and its frame has the old one.
	 */
	if (!self->signals.restores_mask || signal_is_claimed(self))
		return;
	self->signals.restores_mask = false;
	signal_set_mask(self, self->signals.saved_mask);
}

long call_under_mask(struct thread *self, const sigbits *mask, size_t size, const long args[6])
{
	long result = signal_swap_mask(self, mask, size);

	if (result)
		return result;
	result = self->call == SYS_io_pgetevents ? timed_call_make(self, args) :
						   pool_syscall_fragile(self, self->call, args);
	/* The call had not begun, yet the mask has let in a signal: repeating it would lose that.
	 */
	if (mask && result == -ERESTARTNOINTR && signal_is_claimed(self))
		result = -EINTR;
	signal_restore_mask(self);
	return result;
}

long call_rt_sigprocmask(struct thread *self)
{
	sigbits old = signal_mask(self), set;

	if (ARG(self, 3) != sizeof(set))
		return -EINVAL;
	if (ARG(self, 1)) {
		if (USER_READ(&set, ARG(self, 1)))
			return -EFAULT;
		if (!mask_change(INT_ARG(self, 0), old, &set))
			return -EINVAL;
		if (mask_is_brief(POINTER_ARG(self, 1), set)) {
			/* A router that still chooses it is passed on by the delivery. */
			STORE(&self->signals.mask, set & ~UNBLOCKABLE_SIGNALS, release);
		} else {
			signals_drop_before_blocking(self, set & ~old);
			signal_set_mask(self, set);
		}
	}
	return ARG(self, 2) ? USER_WRITE(ARG(self, 2), &old) : 0;
}

long call_rt_sigpending(struct thread *self)
{
	signals_drop_ignored(self, signal_mask(self) & ~signal_mask(main_thread));
	sigbits pending = signals_pending(self) & signal_mask(self);

	if ((size_t)ARG(self, 1) > sizeof(pending))
		return -EINVAL;
	return user_copy(POINTER_ARG(self, 0), &pending, ARG(self, 1));
}

static bool has_leader(struct thread *self)
{
	return self == main_thread && thread_waits_unaided(self);
}

/* The kernel knows nothing of the thread's own signals, and is not asked for all of the process's.
 */
static bool has_overtaken(struct thread *self, sigbits set, sigbits asked, int signal)
{
	return set & (signals_held(self) | (signals_of_process() & ~asked & (SIGBIT(signal) - 1)));
}

/* Undoes the leader's dequeuing, if it can. A standard signal returns to the kernel, to merge with
 * the next; a real-time one would lose its place there. A timer has gone on already. */
static bool give_back(const siginfo_t *full)
{
	const struct signal_info info = signal_info_from(full);

	if (info.code == SI_TIMER)
		return false;
	if (signal_is_for_carrier(kthread_self(), full))
		return !signal_send(process_id, &info);
	return (info.signal < FIRST_REAL_TIME_SIGNAL &&
		!sys(SYS_rt_sigqueueinfo, process_id, info.signal, full)) ||
	       signal_keep_for_process(&info);
}

/* Returns 0 if it has taken a signal and given it back. */
static long take_on_leader(struct thread *self, sigbits wanted, siginfo_t *full)
{
	const struct timespec left = deadline_remaining(self->wait.deadline);
	const sigbits asked = wanted & signals_left_to_main();
	const long args[6] = { (long)&asked, (long)full,
			       self->wait.deadline == NEVER ? 0 : (long)&left, sizeof(asked) };
	const sigbits paused = signal_relay_pause(asked);
	long result = -EINTR;

	signal_relay_forward();
	if (!(thread_attention(self) & ATTENTION_SIGNALS))
		result = asked ? lease_wait_in_call(self, SYS_rt_sigtimedwait, args) : CALL_CUT;
	if (result > 0 && has_overtaken(self, wanted, asked, full->si_signo) && give_back(full))
		result = 0;
	signal_relay_resume(paused);
	return result;
}

/* Like wait_park(), but the kernel itself wakes the leader for a signal in `set`, so its sender
 * does not find the main thread still asleep. Returns the signal's number if it has taken one. No
 * wake ends the call, so the caller must not have cleared a flag since it looked for signals. */
static long wait_on_leader(struct thread *self, sigbits set, struct signal_info *info)
{
	siginfo_t full;
	long result = take_on_leader(self, set & (signal_mask(self) | ~signals_ignored()), &full);

	if (result < 0)
		return result == -EINTR ? wait_check(self) : wait_park(self);
	if (!result) {
		signals_route();
		thread_flag(self, ATTENTION_SIGNAL);
		return 0;
	}
	*info = signal_info_from(&full);
	/* Another thread may have changed the action during the wait. */
	bool is_dropped = SIGBIT(info->signal) & signals_ignored() & ~signal_mask(self);

	if (info->code == SI_TIMER && is_dropped)
		timer_note_ignored(info);
	else if (info->code == SI_TIMER)
		timer_note_delivery(info, true);
	return is_dropped ? 0 : result;
}

static long pause_on_leader(struct thread *self)
{
	struct signal_info info;
	long result = 0;

	while (!result && !(result = wait_check(self)))
		result = has_leader(self) ?
				 wait_on_leader(self, signals_handled() & ~signal_mask(self),
						&info) :
				 wait_park(self);
	if (result > 0) {
		thread_extras(self)->claimed = info;
		thread_flag(self, ATTENTION_SIGNAL);
	}
	return -ERESTARTNOHAND;
}

long call_pause(struct thread *self)
{
	wait_begin(self, WAIT_SIGNAL, CLOCK_MONOTONIC, NEVER);
	if (has_leader(self) && thread_extras(self))
		return thread_call_blocking(self, pause_on_leader);
	return wait_check(self) ? -ERESTARTNOHAND : step_then(self, STEP_PARK, call_pause);
}

long call_rt_sigsuspend(struct thread *self)
{
	long result =
		ARG(self, 0) ? signal_swap_mask(self, POINTER_ARG(self, 0), ARG(self, 1)) : -EFAULT;

	return result ? result : call_pause(self);
}

long signal_await(struct thread *self, sigbits set, struct signal_info *info, bool ends_at_stop)
{
	uint32_t stops = ends_at_stop ? stops_watch() : 0;
	long over = 0;

	signals_drop_ignored(self, set & ~signal_mask(main_thread));
	STORE(&self->signals.awaited, set, seq_cst);
	signals_note_accepted(self, set);
	fatal_signals_awaited(self, set);
	signals_pending(self);
	for (;;) {
		/* The flag is cleared before the look, so that a later signal sets it again. */
		uint8_t attention = thread_unflag(self, ATTENTION_SIGNALS);
		bool taken = over > 0 || signal_take(self, set, info);

		if (attention)
			thread_flag(self, attention);
		if (taken || over) {
			STORE(&self->signals.awaited, 0, seq_cst);
			fatal_signals_await_over(self, set);
			if (set & ~signal_mask(self)) /* any more of those are for their handlers */
				thread_flag(self, ATTENTION_SIGNAL);
			return taken ? 0 : over;
		}
		if (ends_at_stop && stops_since(stops))
			over = -EINTR;
		else if (ends_at_stop && has_leader(self))
			over = wait_on_leader(self, set, info);
		else
			over = wait_park(self);
	}
}

long call_rt_sigtimedwait(struct thread *self)
{
	struct signal_info info;
	int64_t deadline;
	sigbits set;
	long result = read_set(&set, POINTER_ARG(self, 0), ARG(self, 3));

	if (result || (result = deadline_from_timespec(POINTER_ARG(self, 2), &deadline)))
		return result;
	wait_begin(self, WAIT_SIGNAL, CLOCK_MONOTONIC, deadline);
	result = signal_await(self, set & ~UNBLOCKABLE_SIGNALS, &info, deadline != 0);
	if (result)
		return result == -ETIMEDOUT ? -EAGAIN : result;
	siginfo_t full = signal_info_expand(&info);

	return ARG(self, 1) && USER_WRITE(ARG(self, 1), &full) ? -EFAULT : info.signal;
}

static bool is_signal(int signal)
{
	return signal > 0 && signal <= LAST_SIGNAL;
}

static bool is_fatal_to(struct thread *t, int signal)
{
	return !(SIGBIT(signal) & (signal_mask(t) | UNBLOCKABLE_SIGNALS)) &&
	       signal_disposition(signal) == DISPOSITION_DIE;
}

static long send_to_own_process(struct thread *self, int signal)
{
	struct signal_info info = signal_info_own(signal, SI_USER);

	if (self->call == SYS_rt_sigqueueinfo) {
		if (USER_READ(&info, ARG(self, 2)))
			return -EFAULT;
		if ((info.code >= 0 || info.code == SI_TKILL) &&
		    INT_ARG(self, 0) != LOAD(&self->id, relaxed))
			return -EPERM;
		info.signal = signal;
	}
	/* The call could return while another kernel thread is still about to end the process. */
	if (is_signal(signal) && is_fatal_to(self, signal) &&
	    !(SIGBIT(signal) & LOAD(&main_thread->signals.awaited, seq_cst))) {
		if (SIGBIT(signal) & CORE_SIGNALS)
			return signal_send(LOAD(&self->id, relaxed), &info);
		signal_end_process(signal);
	}
	if (is_signal(signal) && SIGBIT(signal) & OPEN_SIGNALS) {
		signal_keep_for_process(&info);
		return 0;
	}
	if (is_signal(signal))
		signals_cancel_opposites(signal);
	/* Any thread's id stands for the process. The caller's makes a stop take effect at once. */
	return sys(self->call, LOAD(&kthread_self()->tid, relaxed), signal, ARG(self, 2));
}

static long send_by_own_pidfd(struct thread *self)
{
	struct signal_info info = signal_info_own(INT_ARG(self, 1), SI_TKILL);

	if (ARG(self, 2) && USER_READ(&info, ARG(self, 2)))
		return -EFAULT;
	return info.signal == INT_ARG(self, 1) ? signal_send(LOAD(&self->id, relaxed), &info) :
						 -EINVAL;
}

long call_kill(struct thread *self)
{
	enum { OWN_THREAD = -10000, TO_THREAD = 1 }; /* PIDFD_SELF_THREAD, from Linux 6.15 on */

	if (self->call == SYS_pidfd_send_signal && INT_ARG(self, 0) == OWN_THREAD &&
	    !(INT_ARG(self, 3) & ~TO_THREAD) && !sys(self->call, OWN_THREAD, 0))
		return send_by_own_pidfd(self);
	pid_t id = INT_ARG(self, 0);
	bool is_own = self->call != SYS_pidfd_send_signal && (id == process_id || thread_find(id));
	long result = is_own ? send_to_own_process(self, INT_ARG(self, 1)) :
			       sys_with(self->call, self->context.args);

	/* If the caller is to take the signal, it must do so before the call returns. */
	signals_route();
	return result;
}

static long send_by(long (*post)(struct thread *, const struct signal_info *), pid_t thread,
		    const struct signal_info *info)
{
	pid_t id = promoted_id_for(thread);

	/* A main thread that has left still exists, as a zombie. */
	if (id != process_id && !thread_find(id))
		return -ESRCH;
	if (!is_signal(info->signal))
		return info->signal ? -EINVAL : 0;
	signals_cancel_opposites(info->signal);
	if (SIGBIT(info->signal) & UNBLOCKABLE_SIGNALS)
		return sys(SYS_tkill, LOAD(&kthread_self()->tid, relaxed), info->signal);
	struct thread *t = thread_find_and_lock(id);

	if (!t)
		return id == process_id ? 0 : -ESRCH;
	long result = post(t, info);
	/* As in the kernel, only a core has to wait for the thread to run. */
	bool ends_process = !result && t != thread_self() && is_fatal_to(t, info->signal) &&
			    !(SIGBIT(info->signal) & CORE_SIGNALS);

	unlock(&t->lock);
	if (ends_process)
		signal_end_process(info->signal);
	signal_announce(t, info->signal);
	return result;
}

long signal_send(pid_t thread, const struct signal_info *info)
{
	return send_by(signal_post_locked, thread, info);
}

void signal_send_relayed(pid_t thread, const struct signal_info *info)
{
	send_by(signal_post_relayed_locked, thread, info);
}

long call_tkill(struct thread *self)
{
	struct signal_info info = signal_info_own(INT_ARG(self, 1), SI_TKILL);

	return id_is_virtual(promoted_id_for(INT_ARG(self, 0))) ?
		       signal_send(INT_ARG(self, 0), &info) :
		       call_directly(self);
}

long call_tgkill(struct thread *self)
{
	if (INT_ARG(self, 0) != process_id || INT_ARG(self, 1) <= 0)
		return call_directly(self);
	struct signal_info info = signal_info_own(INT_ARG(self, 2), SI_TKILL);

	return signal_send(INT_ARG(self, 1), &info);
}

long call_rt_tgsigqueueinfo(struct thread *self)
{
	struct signal_info info;

	if (INT_ARG(self, 0) != process_id || INT_ARG(self, 1) <= 0)
		return call_directly(self);
	if (USER_READ(&info, ARG(self, 3)))
		return -EFAULT;
	if ((info.code >= 0 || info.code == SI_TKILL) &&
	    INT_ARG(self, 1) != LOAD(&self->id, relaxed))
		return -EPERM;
	info.signal = INT_ARG(self, 2);
	return signal_send(INT_ARG(self, 1), &info);
}
