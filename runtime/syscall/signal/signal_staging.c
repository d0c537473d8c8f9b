#include "syscall/signal/signal_staging.h"

#include "base/memory.h"
#include "sched/kernel/keeper.h"

enum { END_MARK = 0x77656674, TOKEN_MARK };

static long send_to_carrier(const struct signal_info *info)
{
	siginfo_t full = signal_info_expand(info);

	return sys(SYS_rt_tgsigqueueinfo, process_id, LOAD(&kthread_self()->tid, relaxed),
		   full.si_signo, &full);
}

static struct staged_queue *queue_of(struct staging *staging, int signal)
{
	return signal < FIRST_REAL_TIME_SIGNAL || signal > LAST_SIGNAL ?
		       NULL :
		       &staging->queues[signal - FIRST_REAL_TIME_SIGNAL];
}

/* At RLIMIT_SIGPENDING only one that seems to be from kill() gets in. It is blank then, and merges
 * with any other of its number. */
static bool send_token(struct staged_queue *queue, struct signal_info token)
{
	token.error = TOKEN_MARK;
	queue->may_merge |= token.code == SI_USER;
	if (!send_to_carrier(&token))
		return true;
	if (queue->tokens)
		return false;
	token.code = SI_USER;
	queue->may_merge = true;
	return !send_to_carrier(&token);
}

static bool stage_one(struct staging *staging, size_t index)
{
	const struct signal_info *info = &staging->signals[index].info;
	struct staged_queue *queue = queue_of(staging, info->signal);

	if (!queue)
		return !send_to_carrier(info);
	if (!send_token(queue, *info))
		return false;
	queue->tokens++;
	queue->end = index + 1;
	queue->next = queue->end - queue->tokens;
	return true;
}

static void give_back(struct thread *self, const struct staged *staged)
{
	if (staged->source == FROM_THREAD || staged->source == FROM_RELAY) {
		signal_put_back(self, &staged->info, staged->source == FROM_RELAY);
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
		if (!stage_one(staging, i))
			i = give_up_from(staging, self, i);
}

static void start_empty(struct staging *staging)
{
	staging->count = staging->set = 0;
	staging->signals = staging->few;
	staging->room = ARRAY_SIZE(staging->few);
	memset(staging->queues, 0, sizeof(staging->queues));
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

	staged->source = signal_take_own(self, SIGBIT(signal), &staged->info);
	if (!staged->source && signal_take_from_slot(signal, &staged->info))
		staged->source = FROM_PROCESS;
	if (!staged->source)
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

static void keep_for_later(const struct signal_info *info)
{
	signal_relay_note(kthread_self(), info);
	keeper_nudge();
}

void staging_note_taken(struct staging *staging, const struct signal_info *info)
{
	struct staged_queue *queue = queue_of(staging, info->signal);

	if (!queue || !queue->tokens)
		return;
	if (info->error == TOKEN_MARK || signal_is_blank(info))
		queue->tokens--;
	else
		keep_for_later(info);
	queue->due++;
}

bool staging_put_in_order(struct staging *staging, struct thread *self, struct signal_info *info)
{
	struct staged_queue *queue = queue_of(staging, info->signal);

	if (!queue || !queue->due)
		return false;
	queue->due--;
	if (queue->next == queue->end)
		return signal_take_own(self, SIGBIT(info->signal), info);
	*info = staging->signals[queue->next++].info;
	return true;
}

/* Returns whether the carrier still had it. A mark goes in behind it, since the process's own would
 * come next. The kernel drops the mark if the signal is still pending. */
static bool unstage_standard(int signal)
{
	struct signal_info info = { .signal = signal, .error = END_MARK, .code = SI_USER };

	send_to_carrier(&info);
	return signal_take_from_kernel(signal, &info) && info.error != END_MARK;
}

static void unstage_tokens(struct staging *staging, int signal)
{
	struct staged_queue *queue = queue_of(staging, signal);
	struct signal_info info;
	uint32_t found = 0;

	for (bool is_marked = false;
	     queue->tokens && signal_take_from_carrier(signal, &info, &is_marked);) {
		if (info.error == TOKEN_MARK)
			found++;
		else
			keep_for_later(&info);
	}
	if (!queue->may_merge) /* the call has used up the rest, even if it left no record */
		queue->next = MAX(queue->next, queue->end - found);
}

void staging_end(struct staging *staging, struct thread *self)
{
	sigbits left = 0;

	for (sigbits set = staging->set; set; set &= set - 1) {
		if (lowest_signal(set) >= FIRST_REAL_TIME_SIGNAL)
			unstage_tokens(staging, lowest_signal(set));
		else if (unstage_standard(lowest_signal(set)))
			left |= set & -set;
	}
	for (size_t i = staging->count; i--;) {
		const int signal = staging->signals[i].info.signal;
		const struct staged_queue *queue = queue_of(staging, signal);

		if (signal && (queue ? i >= queue->next : left & SIGBIT(signal)))
			give_back(self, &staging->signals[i]);
	}
	signal_relay_mark_staging();
	sys_sigmask(SIG_SETMASK, staging->carrier_mask);
	kicks_resume();
	free_signals(staging);
}
