#include "sched/kernel/census.h"

#include "base/text.h"

enum { MOST_CAUSES = 16, RECORDS_FOR_A_SKIP = 16 };

struct census {
	unsigned threads, holders;
	struct cause cause; /* the commonest */
};

static PER_ACTIVATION_BUSY struct {
	_Atomic bool busy; /* guards `worst` */
	_Atomic int skips;
	struct census worst;
} state;

static const char *reason_name(enum counter reason)
{
	static const char keys[COUNTER_TOTAL][20] = {
#define X(name, group, key) key,
		COUNTERS(X)
#undef X
	};

	return keys[reason];
}

static struct cause cause_of(struct kthread *k)
{
	if (LOAD(&k->lease.thread, acquire))
		return (struct cause){ .reason = k->lease.reason, .call = k->lease.call };
	bool is_promoted = LOAD(&k->role, relaxed) == KTHREAD_PROMOTED && LOAD(&k->tid, relaxed) &&
			   !LOAD(&k->promotion.ended, relaxed);

	return is_promoted ? k->promotion.cause : (struct cause){ 0 };
}

static struct census take(void)
{
	struct census census = { .threads = threads_alive() };
	struct cause causes[MOST_CAUSES];
	unsigned counts[MOST_CAUSES] = { 0 }, most = 0, records = 0;

	for (struct kthread *k = kthread_first(); k; k = k->next, records++) {
		struct cause cause = cause_of(k);
		unsigned i = 0;

		census.holders += cause.reason != 0;
		while (i < MOST_CAUSES && counts[i] && !cause_equals(causes[i], cause))
			i++;
		if (!cause.reason || i == MOST_CAUSES)
			continue;
		causes[i] = cause;
		if (++counts[i] > most) {
			most = counts[i];
			census.cause = cause;
		}
	}
	/* A new thread has its kernel thread before it counts as alive. */
	census.threads = MAX(census.threads, census.holders);
	/* So that a walk costs each new holder a bounded time. */
	STORE(&state.skips, records / RECORDS_FOR_A_SKIP, relaxed);
	return census;
}

static void announce(const struct census *census)
{
	char buffer[CAUSE_CALL_BYTES];
	const char *reason = reason_name(census->cause.reason);
	const char *call = cause_call_name(census->cause, reason, buffer);

	say("most threads hold kernel threads (%u of %u so far): the reason is %s%s%s",
	    census->holders, census->threads, reason, call ? ", since " : "", call ? call : "");
}

static void update(void)
{
	if (EXCHANGE(&state.busy, true, acquire))
		return;
	struct census now = take();
	bool is_most = holders_are_most(now.holders, now.threads), is_first = !state.worst.holders;

	if (is_most && now.holders > state.worst.holders)
		state.worst = now;
	STORE(&state.busy, false, release);
	if (is_most && is_first && options.verbose)
		announce(&now);
}

void census_take_when_due(void)
{
	if (FETCH(sub, &state.skips, 1, relaxed) <= 0)
		update();
}

void census_print(void)
{
	char buffer[CAUSE_CALL_BYTES];

	update();
	struct census worst = state.worst; /* it waits for no writer, since the process is ending */
	const char *reason = reason_name(worst.cause.reason);
	const char *call = cause_call_name(worst.cause, reason, buffer);

	if (worst.holders)
		say("holders count=%u threads=%u reason=%s call=%s", worst.holders, worst.threads,
		    reason, call ? call : "none");
}
