/* signal_calls.c - the calls that block, await and send signals. */
#include "sched/ids.h"
#include "syscall/calls.h"
#include "syscall/signals.h"
#include "syscall/timeout.h"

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
	self->restores_mask = true;
	signal_set_mask(self, set);
	return 0;
}

void signal_restore_mask(struct thread *self)
{
	/* A claimed signal's handler runs under the temporary mask, and its frame has the old one.
	 */
	if (!self->restores_mask || signal_is_claimed(self))
		return;
	self->restores_mask = false;
	signal_set_mask(self, self->signals.saved_mask);
}

long call_rt_sigprocmask(struct thread *self)
{
	sigbits old = signal_mask(self), set;

	if (ARG(self, 3) != sizeof(set))
		return -EINVAL;
	if (ARG(self, 1)) {
		if (USER_READ(&set, ARG(self, 1)))
			return -EFAULT;
		if (INT_ARG(self, 0) == SIG_BLOCK)
			set |= old;
		else if (INT_ARG(self, 0) == SIG_UNBLOCK)
			set = old & ~set;
		else if (INT_ARG(self, 0) != SIG_SETMASK)
			return -EINVAL;
		signal_set_mask(self, set);
	}
	return ARG(self, 2) ? USER_WRITE(ARG(self, 2), &old) : 0;
}

long call_rt_sigpending(struct thread *self)
{
	sigbits pending = signals_pending(self) & signal_mask(self);

	if ((size_t)ARG(self, 1) > sizeof(pending))
		return -EINVAL;
	return user_copy(POINTER_ARG(self, 0), &pending, ARG(self, 1));
}

long call_pause(struct thread *self)
{
	wait_begin(self, WAIT_SIGNAL, CLOCK_MONOTONIC, NEVER);
	return wait_check(self) ? -ERESTARTNOHAND : step_then(self, STEP_PARK, call_pause);
}

long call_rt_sigsuspend(struct thread *self)
{
	long result =
		ARG(self, 0) ? signal_swap_mask(self, POINTER_ARG(self, 0), ARG(self, 1)) : -EFAULT;

	return result ? result : call_pause(self);
}

static long await_signal(struct thread *self, sigbits set, struct signal_info *info)
{
	long over = 0;

	STORE(&self->signals.awaited, set, seq_cst);
	signals_pending(self);
	for (;;) {
		/* The flag is cleared before the look, so that a later signal sets it again. */
		uint8_t attention = thread_unflag(self, ATTENTION_SIGNALS);
		bool taken = signal_take(self, set, info);

		if (attention)
			thread_flag(self, attention);
		if (taken || over) {
			STORE(&self->signals.awaited, 0, seq_cst);
			return taken ? 0 : over;
		}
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
	result = await_signal(self, set & ~UNBLOCKABLE_SIGNALS, &info);
	if (result)
		return result == -ETIMEDOUT ? -EAGAIN : result;
	siginfo_t full = signal_info_expand(&info);

	return ARG(self, 1) && USER_WRITE(ARG(self, 1), &full) ? -EFAULT : info.signal;
}

long call_kill(struct thread *self)
{
	const long args[6] = { process_id, ARG(self, 1), ARG(self, 2) };
	/* Any of a process's thread ids stands for the process. */
	bool by_thread_id = self->call != SYS_pidfd_send_signal && thread_find(INT_ARG(self, 0));
	long result = sys_with(self->call, by_thread_id ? args : self->context.args);

	/* If the caller is to take the signal, it must do so before the call returns. */
	signals_route();
	return result;
}

static long send_to_thread(pid_t id, const struct signal_info *info)
{
	if (info->signal < 0 || info->signal > LAST_SIGNAL)
		return thread_find(id) ? -EINVAL : -ESRCH;
	struct thread *t = thread_find_locked(id);

	if (!t)
		return -ESRCH;
	bool posts = info->signal && !(SIGBIT(info->signal) & UNBLOCKABLE_SIGNALS);
	long result = posts ? signal_post_locked(t, info) : 0;

	unlock(&t->lock);
	if (posts)
		signal_announce(t, info->signal);
	else if (info->signal)
		result = sys(SYS_kill, process_id, info->signal);
	return result;
}

long call_tkill(struct thread *self)
{
	struct signal_info info = signal_info_own(INT_ARG(self, 1), SI_TKILL);

	return id_is_virtual(INT_ARG(self, 0)) ? send_to_thread(INT_ARG(self, 0), &info) :
						 call_directly(self);
}

long call_tgkill(struct thread *self)
{
	if (INT_ARG(self, 0) != process_id || INT_ARG(self, 1) <= 0)
		return call_directly(self);
	struct signal_info info = signal_info_own(INT_ARG(self, 2), SI_TKILL);

	return send_to_thread(INT_ARG(self, 1), &info);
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
	return send_to_thread(INT_ARG(self, 1), &info);
}
