#include "syscall/signal/signal_staging.h"

#include "base/memory.h"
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

/* The kernel's queue is full: the rest of this signal go back. Returns the last one's index. */
static size_t give_up_from(struct staging *staging, struct thread *self, size_t first)
{
	struct staged *signals = staging->signals;
	size_t end = first;

	while (end < staging->count && signals[end].info.signal == signals[first].info.signal)
		end++;
	for (size_t i = end; i-- > first;) {
		give_back(self, &signals[i]);
		signals[i].info.signal = 0;
	}
	return end - 1;
}

static void stage(struct staging *staging, struct thread *self)
{
	kicks_defer();
	staging->carrier_mask = sys_sigmask(SIG_BLOCK, staging->set);
	signal_relay_mark_staging();
	for (size_t i = 0; i < staging->count; i++)
		if (send_to_carrier(&staging->signals[i].info))
			i = give_up_from(staging, self, i);
}

static void start_empty(struct staging *staging)
{
	staging->count = staging->set = 0;
	staging->signals = staging->few;
	staging->room = ARRAY_SIZE(staging->few);
}

static void free_signals(struct staging *staging)
{
	if (staging->signals != staging->few)
		memory_free(staging->signals, staging->room * sizeof(struct staged));
}

static bool has_room(struct staging *staging)
{
	if (staging->count < staging->room)
		return true;
	struct staged *larger = memory_alloc(2 * staging->room * sizeof(*larger));

	if (!larger)
		return false;
	memcpy(larger, staging->signals, staging->room * sizeof(*larger));
	free_signals(staging);
	staging->signals = larger;
	staging->room *= 2;
	return true;
}

void staging_begin_samples(struct staging *staging, sigbits set)
{
	start_empty(staging);
	for (staging->set = set; set; set &= set - 1)
		staging->signals[staging->count++] =
			(struct staged){ .info.signal = lowest_signal(set) };
	stage(staging, NULL);
}

static bool take_one(struct staging *staging, struct thread *self, int signal)
{
	struct staged *staged = &staging->signals[staging->count];

	if (signal_take_own(self, SIGBIT(signal), &staged->info))
		staged->source = FROM_THREAD;
	else if (signal_take_from_slot(signal, &staged->info))
		staged->source = FROM_PROCESS;
	else
		return false;
	staging->set |= SIGBIT(signal);
	staging->count++;
	return true;
}

void staging_begin(struct staging *staging, struct thread *self, sigbits set, size_t most)
{
	start_empty(staging);
	for (; set; set &= set - 1) {
		int signal = lowest_signal(set);
		size_t left = signal < FIRST_REAL_TIME_SIGNAL ? 1 : most;

		while (left && has_room(staging) && take_one(staging, self, signal))
			left--;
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
	free_signals(staging);
}
