#include "syscall/signal/signal_staging.h"

#include "sched/kernel/keeper.h"

enum { END_MARK = 0x77656674 };

static long send_to_carrier(const struct signal_info *info)
{
	siginfo_t full = signal_info_expand(info);

	return sys(SYS_rt_tgsigqueueinfo, process_id, LOAD(&kthread_self()->tid, relaxed),
		   full.si_signo, &full);
}

static void give_back(struct thread *self, const struct staged *staged)
{
	if (staged->source == FROM_THREAD) {
		signal_put_back(self, &staged->info);
	} else if (staged->source == FROM_PROCESS) {
		signal_keep_for_process(&staged->info);
		keeper_nudge(); /* another reader may have missed it meanwhile */
	}
}

static void stage(struct staging *staging, struct thread *self)
{
	kicks_defer();
	staging->carrier_mask = sys_sigmask(SIG_BLOCK, staging->set);
	signal_relay_mark_staging();
	for (size_t i = 0; i < staging->count; i++)
		if (send_to_carrier(&staging->signals[i].info))
			give_back(self, &staging->signals[i]);
}

void staging_begin_samples(struct staging *staging, sigbits set)
{
	staging->count = 0;
	for (staging->set = set; set; set &= set - 1)
		staging->signals[staging->count++] =
			(struct staged){ .info.signal = lowest_signal(set) };
	stage(staging, NULL);
}

/* One of each signal comes first, so that a long queue hides no other signal. */
void staging_begin(struct staging *staging, struct thread *self, sigbits set)
{
	const sigbits real_time = ~(SIGBIT(FIRST_REAL_TIME_SIGNAL) - 1);

	staging->count = staging->set = 0;
	while (staging->count < MOST_STAGED) {
		struct staged *staged = &staging->signals[staging->count];
		sigbits held = signals_held(self) & set;

		held &= held & ~staging->set ? ~staging->set : real_time;
		if (held && signal_take_own(self, held, &staged->info))
			staged->source = FROM_THREAD;
		else if (held && signal_take_from_slot(lowest_signal(held), &staged->info))
			staged->source = FROM_PROCESS;
		else
			break;
		staging->set |= SIGBIT(staged->info.signal);
		staging->count++;
	}
	stage(staging, self);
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

void staging_end(struct staging *staging, struct thread *self)
{
	for (sigbits set = staging->set; set; set &= set - 1) {
		size_t left = count_left(lowest_signal(set));

		for (size_t i = staging->count; i--;) {
			if (left && staging->signals[i].info.signal == lowest_signal(set)) {
				give_back(self, &staging->signals[i]);
				left--;
			}
		}
	}
	signal_relay_mark_staging();
	sys_sigmask(SIG_SETMASK, staging->carrier_mask);
	kicks_resume();
}
