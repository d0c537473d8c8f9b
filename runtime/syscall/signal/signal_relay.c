/* signal_relay.c - signals that the kernel has for one private carrier: from another process to the
 * main thread, or from a file that the thread owns. They stay blocked there. The keeper finds them
 * in /proc, the carrier's signal handler dequeues one at a time, and a router posts it. */
#include "base/text.h"
#include "sched/ids.h"
#include "sched/kernel/keeper.h"
#include "sched/kernel/promote.h"
#include "syscall/signal/signals.h"

static PER_ACTIVATION _Atomic bool any_collected;

static struct promotion *relay_of(struct kthread *k)
{
	struct promotion *p = k->role == KTHREAD_PROMOTED ? &k->promotion : NULL;

	return p && LOAD(&p->gets_signals, relaxed) && LOAD(&k->tid, relaxed) ? p : NULL;
}

static void read_pending(const char *line, void *pending)
{
	const char *digits = text_after(line, "SigPnd:\t");

	if (digits)
		text_number(&digits, 16, pending);
}

void signal_relay_look(void)
{
	for (struct kthread *k = kthread_first(); k; k = k->next) {
		struct promotion *p = relay_of(k);
		sigbits pending = 0;
		char path[48];

		if (!p || LOAD(&p->relay_wanted, acquire) || LOAD(&p->relay_full, acquire))
			continue;
		/* Those that the carrier has lent to the kernel for a moment are not news. */
		unsigned loans = LOAD(&p->loans, seq_cst);

		text_format(path, sizeof(path), "/proc/self/task/%d/status",
			    LOAD(&k->tid, relaxed));
		text_read_lines(path, read_pending, &pending);
		pending &= ~(OPEN_SIGNALS | UNBLOCKABLE_SIGNALS);
		if (!pending)
			continue;
		if (loans % 2 == 0 && loans == LOAD(&p->loans, seq_cst))
			STORE(&p->relay_wanted, lowest_signal(pending), release);
		kthread_poke(k); /* which also brings about another look */
	}
}

void signal_relay_collect(struct kthread *self)
{
	struct promotion *p = relay_of(self);
	int signal = p ? LOAD(&p->relay_wanted, acquire) : 0;
	const struct timespec now = { 0, 0 };
	siginfo_t full;

	if (!signal)
		return;
	sigbits set = SIGBIT(signal);

	if (sys(SYS_rt_sigtimedwait, &set, &full, &now, sizeof(set)) > 0) {
		p->relayed = signal_info_from(&full);
		/* Release hands the signal to the acquire in signal_relay_forward(). */
		STORE(&p->relay_full, true, release);
		STORE(&any_collected, true, seq_cst);
	}
	STORE(&p->relay_wanted, 0, release);
	keeper_nudge();
}

void signal_relay_forward(void)
{
	if (!LOAD(&any_collected, relaxed) || LOAD(&kthread_self()->tid, relaxed) != keeper_tid())
		return;
	STORE(&any_collected, false, seq_cst);
	for (struct kthread *k = kthread_first(); k; k = k->next) {
		struct promotion *p = relay_of(k);

		if (!p || !LOAD(&p->relay_full, acquire))
			continue;
		signal_send(LOAD(&p->id, relaxed), &p->relayed);
		STORE(&p->relay_full, false, release);
	}
	signal_relay_look();
}

void signal_relay_mark_loan(void)
{
	if (runs_promoted())
		FETCH(add, &kthread_self()->promotion.loans, 1, seq_cst);
}
