/* signal_exec.c - hands a thread's signal state to the next program, and loses none of it if the
 * call fails. For the length of the call the carrier has the thread's mask and pending signals,
 * and the kernel ignores all that the program does. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "sched/kernel/keeper.h"
#include "syscall/signal/calls.h"
#include "syscall/signal/signals.h"

/* A kernel thread that takes longer to halt has every signal blocked, so it runs no program. */
#define HALT_PATIENCE SECOND

static PER_ACTIVATION struct {
	struct kthread *_Atomic by;
	_Atomic uint32_t on, halted;
} halt;

struct handover {
	unsigned counts[LAST_SIGNAL + 1];
};

static void copy_to_carrier(const struct signal_info *info, void *handover)
{
	siginfo_t full = signal_info_expand(info);

	((struct handover *)handover)->counts[info->signal] +=
		!sys(SYS_rt_tgsigqueueinfo, process_id, LOAD(&kthread_self()->tid, relaxed),
		     info->signal, &full);
}

/* The kernel gives out a thread's own signals before the process's. */
static void drop_copies(const struct handover *handover)
{
	struct signal_info info;

	for (int signal = 1; signal <= LAST_SIGNAL; signal++) {
		unsigned copies = handover->counts[signal];

		for (copies = signal < FIRST_REAL_TIME_SIGNAL ? MIN(copies, 1) : copies; copies;
		     copies--)
			signal_take_from_kernel(signal, &info);
	}
}

static bool halts(struct kthread *k)
{
	return k != LOAD(&halt.by, relaxed) && LOAD(&k->tid, relaxed) &&
	       LOAD(&k->tid, relaxed) != keeper_tid();
}

void signal_exec_wait_out(struct kthread *self)
{
	if (likely(!LOAD(&halt.on, acquire)) || self == LOAD(&halt.by, relaxed))
		return;
	unsigned counts = halts(self);

	FETCH(add, &halt.halted, counts, seq_cst);
	while (LOAD(&halt.on, acquire))
		sys_futex_wait(&halt.on, true, NULL);
	FETCH(sub, &halt.halted, counts, seq_cst);
}

static unsigned kick_others(void)
{
	unsigned others = 0;

	for (struct kthread *k = kthread_first(); k; k = k->next) {
		if (halts(k)) {
			kthread_kick(k);
			others++;
		}
	}
	return others;
}

/* A trap is fatal while its signal is ignored, so the other kernel threads wait in their handlers.
 */
static void halt_others(void)
{
	const struct timespec nap = time_to_timespec(100 * MICROSECOND);
	int64_t deadline = clock_now() + HALT_PATIENCE;

	while (LOAD(&halt.halted, seq_cst)) /* some have yet to leave the last halt */
		sys(SYS_nanosleep, &nap);
	STORE(&halt.by, kthread_self(), relaxed);
	STORE(&halt.on, true, seq_cst);
	keeper_nudge();
	/* The halted are counted first, since one may start another just before it halts. */
	for (unsigned halted = 0; kick_others() > halted && clock_now() < deadline;
	     halted = LOAD(&halt.halted, seq_cst))
		sys(SYS_nanosleep, &nap);
}

static void release_others(void)
{
	/* The kernel has dropped the kicks that were sent meanwhile. */
	kick_others();
	keeper_resume();
	STORE(&halt.on, false, release);
	sys_futex_wake(&halt.on);
}

/* A search along PATH mostly fails, and that should disturb no other thread. */
static bool may_succeed(struct thread *self)
{
	bool at = self->call == SYS_execveat;
	struct stat file = { 0 };
	long result = sys(SYS_newfstatat, at ? ARG(self, 0) : AT_FDCWD, ARG(self, at), &file,
			  at ? ARG(self, 4) & (AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) : 0);

	if (result)
		return result != -ENOENT && result != -ENOTDIR;
	return S_ISREG(file.st_mode) && file.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH);
}

/* The handler blocks whatever it catches here, and flags the thread, which ends a call that has
 * not begun. Then the mask is not the thread's any more. */
static long execute_under_mask(struct thread *self)
{
	sigbits mask = sys_sigmask(SIG_SETMASK, signal_mask(self));
	long result = arch_syscall_interruptible(self->call, self->context.args,
						 &self->context.attention, ATTENTION_SIGNALS);

	sys_sigmask(SIG_SETMASK, mask);
	return result == -ERESTARTSYS ? -ERESTARTNOINTR : result;
}

long signal_execute(struct thread *self)
{
	bool exposes = signal_actions_hide_ignored() && may_succeed(self);
	sigbits held = signals_held(self) & signal_mask(self);
	struct handover handover = { 0 };

	if (exposes)
		lock(&signal_actions_lock);
	kicks_defer(); /* one that the thread's mask held back would be the next program's */
	sigbits mask = sys_sigmask(SIG_BLOCK, held);

	signal_relay_mark_staging();
	signals_visit_held(self, held, copy_to_carrier, &handover);
	if (exposes) {
		halt_others();
		signal_actions_expose_ignored_locked(true);
	}
	long result = execute_under_mask(self);

	drop_copies(&handover);
	if (exposes) {
		signal_actions_expose_ignored_locked(false);
		release_others();
		unlock(&signal_actions_lock);
	}
	signal_relay_mark_staging();
	sys_sigmask(SIG_SETMASK, mask);
	kicks_resume();
	return result;
}
