#include "syscall/signal/signal_staging.h"

#include "sched/kernel/keeper.h"

enum { END_MARK = 0x77656674 };

static long send_to_carrier(const struct signal_info *info)
{
	siginfo_t full = signal_info_expand(info);

	return sys(SYS_rt_tgsigqueueinfo, process_id, LOAD(&kthread_self()->tid, relaxed),
		   full.si_signo, &full);
}

static void give_back(struct thread *self, const struct lent *lent)
{
	if (lent->source == LENT_BY_THREAD) {
		signal_put_back(self, &lent->info);
	} else if (lent->source == LENT_BY_PROCESS) {
		signal_keep_for_process(&lent->info);
		keeper_nudge(); /* another reader may have missed it meanwhile */
	}
}

static void lend(struct loan *loan, struct thread *self)
{
	pokes_defer();
	loan->carrier_mask = sys_sigmask(SIG_BLOCK, loan->set);
	signal_relay_mark_loan();
	for (size_t i = 0; i < loan->count; i++)
		if (send_to_carrier(&loan->signals[i].info))
			give_back(self, &loan->signals[i]);
}

void loan_samples(struct loan *loan, sigbits set)
{
	loan->count = 0;
	for (loan->set = set; set; set &= set - 1)
		loan->signals[loan->count++] = (struct lent){ .info.signal = lowest_signal(set) };
	lend(loan, NULL);
}

/* One of each signal comes first, so that a long queue hides no other signal. */
void loan_signals(struct loan *loan, struct thread *self, sigbits set)
{
	const sigbits real_time = ~(SIGBIT(FIRST_REAL_TIME_SIGNAL) - 1);

	loan->count = loan->set = 0;
	while (loan->count < MOST_LENT) {
		struct lent *lent = &loan->signals[loan->count];
		sigbits held = signals_held(self) & set;

		held &= held & ~loan->set ? ~loan->set : real_time;
		if (held && signal_take_own(self, held, &lent->info))
			lent->source = LENT_BY_THREAD;
		else if (held && signal_take_from_slot(lowest_signal(held), &lent->info))
			lent->source = LENT_BY_PROCESS;
		else
			break;
		loan->set |= SIGBIT(lent->info.signal);
		loan->count++;
	}
	lend(loan, self);
}

/* Empties the carrier's queue for a signal, and returns how many were in it. A mark goes in behind
 * them, since the process's own would come next. The kernel drops the mark for a standard signal
 * that is still pending. */
static size_t count_left(int signal)
{
	const struct signal_info mark = { .signal = signal, .error = END_MARK, .code = SI_USER };
	const struct timespec now = { 0, 0 };
	const sigbits set = SIGBIT(signal);
	siginfo_t full = { 0 };
	size_t left = 0;

	send_to_carrier(&mark);
	while (sys(SYS_rt_sigtimedwait, &set, &full, &now, sizeof(set)) > 0 &&
	       full.si_errno != END_MARK) {
		left++;
		if (signal < FIRST_REAL_TIME_SIGNAL)
			break;
	}
	return left;
}

void loan_end(struct loan *loan, struct thread *self)
{
	for (sigbits set = loan->set; set; set &= set - 1) {
		size_t left = count_left(lowest_signal(set));

		for (size_t i = loan->count; i--;) {
			if (left && loan->signals[i].info.signal == lowest_signal(set)) {
				give_back(self, &loan->signals[i]);
				left--;
			}
		}
	}
	signal_relay_mark_loan();
	sys_sigmask(SIG_SETMASK, loan->carrier_mask);
	pokes_resume();
}
