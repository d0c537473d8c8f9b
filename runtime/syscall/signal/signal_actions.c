/* signal_actions.c - the program's signal actions, and what the kernel is told in their place. */
#include "arch/compat/compat.h"
#include "arch/interrupt.h"
#include "io/pool.h"
#include "sched/kernel/keeper.h"
#include "syscall/signal/calls.h"
#include "syscall/signal/signals.h"
#include "syscall/signal/stops.h"
#include "syscall/time/calls.h"

#define IGNORED_BY_DEFAULT (SIGBIT(SIGCHLD) | SIGBIT(SIGCONT) | SIGBIT(SIGURG) | SIGBIT(SIGWINCH))
#define NEEDED_BY_RUNTIME (FAULT_SIGNALS | KICK_SIGNALS)

enum { SIGNAL_EXPOSES_TAG_BITS = 0x800 };
#define CHILD_FLAGS (SA_NOCLDSTOP | SA_NOCLDWAIT)
#define KNOWN_FLAGS                                                                       \
	(CHILD_FLAGS | SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER | SA_RESETHAND | \
	 SIGNAL_HAS_RESTORER | SIGNAL_EXPOSES_TAG_BITS)

/* A sharer may go on using these after the activation, so the next one resets them. */
LOCK(signal_actions) signal_actions_lock;
static struct kernel_sigaction actions[LAST_SIGNAL + 1];
static _Atomic sigbits handled, ignored;
static _Atomic bool has_sharer, kicks_are_over;

static void set_bit(_Atomic sigbits *set, int signal, bool value)
{
	STORE(set, (LOAD(set, relaxed) & ~SIGBIT(signal)) | (value ? SIGBIT(signal) : 0), relaxed);
}

static bool needs_catching(int signal)
{
	if (SIGBIT(signal) & KICK_SIGNALS && LOAD(&kicks_are_over, relaxed))
		return action_has_handler(&actions[signal]);
	if (actions[signal].handler == SIG_IGN)
		return SIGBIT(signal) & NEEDED_BY_RUNTIME;
	return actions[signal].handler != SIG_DFL || SIGBIT(signal) & OPEN_SIGNALS;
}

static void install_locked(int signal, const struct kernel_sigaction *action)
{
	ASSERT_LOCKED(&signal_actions_lock);
	const struct kernel_sigaction catching = {
		.handler = signal_catch,
		.flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART | SIGNAL_HAS_RESTORER |
			 (action->flags & CHILD_FLAGS),
		.restorer = arch_signal_return,
		.mask = ALL_SIGNALS,
	};

	actions[signal] = *action;
	set_bit(&ignored, signal, action->handler == SIG_IGN);
	set_bit(&handled, signal, action_has_handler(action));
	sys_sigaction(signal, needs_catching(signal) ? &catching : action, NULL);
	if (signal_disposition(signal) == DISPOSITION_DIE && !LOAD(&has_sharer, relaxed))
		fatal_signal_set(signal, true);
}

static int64_t review(void)
{
	int64_t fatal_at = fatal_signals_review(), timers_at = cpu_timers_review();

	stops_review();
	return MIN(MIN(fatal_at, timers_at), MIN(timed_calls_review(), kicks_review()));
}

void signal_actions_import(void)
{
	STORE(&signal_actions_lock.word, LOCK_FREE, relaxed); /* it is held over fork */
	STORE(&handled, 0, relaxed);
	STORE(&has_sharer, false, relaxed);
	STORE(&kicks_are_over, false, relaxed);
	lock(&signal_actions_lock);
	for (int signal = 1; signal <= LAST_SIGNAL; signal++) {
		action_import(signal, &actions[signal]);
		set_bit(&ignored, signal, actions[signal].handler == SIG_IGN);
		/* Setting an action again could discard a pending signal. */
		if (needs_catching(signal))
			install_locked(signal, &actions[signal]);
		else
			fatal_signal_set(signal, signal_disposition(signal) == DISPOSITION_DIE);
	}
	unlock(&signal_actions_lock);
	fatal_signals_import();
	signal_files_import();
	sleep_ends = signals_precede_wake;
	pool_shield = kicks_shield_call;
	keeper_set_duties(signal_relay_look, review);
}

void signal_actions_export(bool only_ignored)
{
	for (int signal = 1; signal <= LAST_SIGNAL; signal++)
		if (needs_catching(signal) && (!only_ignored || actions[signal].handler == SIG_IGN))
			action_export(signal, &actions[signal]);
}

void signal_actions_end_kicks(void)
{
	lock(&signal_actions_lock);
	STORE(&kicks_are_over, true, relaxed);
	install_locked(KICK_SIGNAL, &actions[KICK_SIGNAL]);
	install_locked(QUEUED_KICK_SIGNAL, &actions[QUEUED_KICK_SIGNAL]);
	unlock(&signal_actions_lock);
}

bool signal_actions_hide_ignored(void)
{
	return LOAD(&ignored, relaxed) & NEEDED_BY_RUNTIME;
}

void signal_actions_expose_ignored_locked(bool exposed)
{
	ASSERT_LOCKED(&signal_actions_lock);
	for (sigbits set = LOAD(&ignored, relaxed) & NEEDED_BY_RUNTIME; set; set &= set - 1) {
		int signal = lowest_signal(set);

		if (exposed)
			sys_sigaction(signal, &actions[signal], NULL);
		else
			install_locked(signal, &actions[signal]);
	}
}

/* A handler that the child sets must not run on the keeper. */
void signal_actions_note_sharer(void)
{
	lock(&signal_actions_lock);
	STORE(&has_sharer, true, relaxed);
	unlock(&signal_actions_lock);
	for (int signal = 1; signal <= LAST_SIGNAL; signal++)
		fatal_signal_set(signal, false);
}

void signal_actions_adopt(void)
{
	if (likely(!LOAD(&has_sharer, relaxed)))
		return;
	lock(&signal_actions_lock);
	for (int signal = 1; signal <= LAST_SIGNAL; signal++) {
		struct kernel_sigaction now;

		if (!sys_sigaction(signal, NULL, &now) && now.handler != signal_catch &&
		    (needs_catching(signal) || now.handler != actions[signal].handler))
			install_locked(signal, &now);
	}
	unlock(&signal_actions_lock);
}

sigbits signals_handled(void)
{
	return LOAD(&handled, relaxed);
}

/* The first process of a namespace gets only the signals that it handles. */
static sigbits ignored_unless_handled(void)
{
	return process_id == 1 ? ALL_SIGNALS : LOAD(&ignored, relaxed) | IGNORED_BY_DEFAULT;
}

sigbits signals_ignored(void)
{
	return ignored_unless_handled() & ~signals_handled();
}

enum disposition signal_disposition(int signal)
{
	if (SIGBIT(signal) & signals_handled())
		return DISPOSITION_HANDLE;
	if (SIGBIT(signal) & ignored_unless_handled())
		return DISPOSITION_IGNORE;
	return SIGBIT(signal) & STOP_SIGNALS ? DISPOSITION_STOP : DISPOSITION_DIE;
}

struct kernel_sigaction signal_action_use(int signal)
{
	lock(&signal_actions_lock);
	struct kernel_sigaction action = actions[signal], reset = action;

	reset.handler = SIG_DFL;
	if (action.flags & SA_RESETHAND && action.handler != SIG_IGN)
		install_locked(signal, &reset);
	unlock(&signal_actions_lock);
	return action;
}

/* The keeper may need the lock, so it is waited for outside. Meanwhile another thread can give the
 * signal its default action again. */
static void lock_once_harmless(int signal)
{
	for (;;) {
		fatal_signal_set(signal, false);
		lock(&signal_actions_lock);
		if (fatal_signal_is_harmless(signal))
			return;
		unlock(&signal_actions_lock);
	}
}

long signal_action_read(const long args[6], struct kernel_sigaction *action,
			int (*read)(void *to, const void *from, size_t size))
{
	int signal = (int)args[0];

	if (args[3] != sizeof(sigbits))
		return -EINVAL;
	if (args[1] && read(action, (const void *)args[1], sizeof(*action)))
		return -EFAULT;
	if (signal < 1 || signal > LAST_SIGNAL || (args[1] && SIGBIT(signal) & UNBLOCKABLE_SIGNALS))
		return -EINVAL;
	return 0;
}

struct kernel_sigaction signal_action_exchange_locked(int signal, struct kernel_sigaction *action,
						      bool is_32_bit)
{
	ASSERT_LOCKED(&signal_actions_lock);
	struct kernel_sigaction old = actions[signal];

	old.flags &= ~SIGNAL_IS_32_BIT;
	if (action) {
		action->flags = (action->flags & KNOWN_FLAGS) | (is_32_bit ? SIGNAL_IS_32_BIT : 0);
		action->mask &= ~UNBLOCKABLE_SIGNALS;
		install_locked(signal, action);
	}
	return old;
}

long call_rt_sigaction(struct thread *self)
{
	int signal = INT_ARG(self, 0);
	struct kernel_sigaction action = { 0 }, old;
	long result = signal_action_read(self->context.args, &action, user_copy);

	if (result)
		return result;
	signal_actions_adopt();
	/* A signal that is on its way meets the old handler. */
	if (ARG(self, 1) && signals_handled() & SIGBIT(signal)) {
		signals_route();
		if (thread_interrupted(self))
			return -ERESTARTNOINTR;
	}
	if (ARG(self, 1) && action.handler != SIG_IGN)
		signals_drop_ignored(self, SIGBIT(signal));
	if (ARG(self, 1) && action.handler != SIG_DFL)
		lock_once_harmless(signal);
	else
		lock(&signal_actions_lock);
	old = signal_action_exchange_locked(signal, ARG(self, 1) ? &action : NULL,
					    compat_call_of(&self->context));
	unlock(&signal_actions_lock);
	if (ARG(self, 1) && signal_disposition(signal) == DISPOSITION_IGNORE)
		signals_discard(signal);
	return ARG(self, 2) ? USER_WRITE(ARG(self, 2), &old) : 0;
}
