/* arrival.c - sends the table's waiters to the kernel before an outsider begins, and waits until
 * they are queued there. Only a count for each word tells that, so it works in rounds. */
#include "base/memory.h"
#include "syscall/call/call.h"
#include "syscall/futex/futex.h"
#include "syscall/futex/outsiders.h"

#define NAP (250 * MICROSECOND)
/* For the next waiter to be queued; the second if a count may stay short for good. */
#define PATIENCE (20 * SECOND)
#define SHORT_PATIENCE (500 * MILLISECOND)

static PER_ACTIVATION struct {
	_Atomic unsigned settled; /* those that have arrived in full */
	_Atomic bool stays;
} outsiders;

struct word_tally {
	uintptr_t key; /* the word's address, plus one if it is named as shared */
	long movers;
	long queued; /* in the kernel; negative until that has been asked */
};

struct round {
	struct word_tally *words;
	size_t size;
	long awaited;
	long queued; /* on the words of those */
};

static bool is_in_table(struct thread *t)
{
	return LOAD(&t->futex.word, seq_cst) && t->futex.kind == FUTEX_KIND_PLAIN;
}

/* Ask after is_in_table(): a mover says so before it leaves that. */
static bool is_mover(struct thread *t)
{
	return LOAD(&t->futex.moves, seq_cst) & MOVE_BEGUN;
}

/* A waiter sets its reason, locks the table, and then looks at the watch. */
static bool summon(struct thread *t, void *unused __attribute__((unused)))
{
	if (is_in_table(t) || is_mover(t))
		FETCH(or, &t->futex.moves, MOVE_AWAITED, seq_cst);
	if (t->wait.reason == WAIT_FUTEX)
		thread_wake_in_turn(t);
	return false;
}

/* NULL if there is no room. */
static struct word_tally *tally_of(struct round *round, struct thread *t)
{
	uintptr_t key = (uintptr_t)LOAD(&t->futex.moved_to, relaxed) | futex_waits_shared(t);
	size_t at = key * 0x9e3779b97f4a7c15UL >> 32;

	for (size_t left = round->size; left; left--, at++) {
		struct word_tally *tally = &round->words[at % round->size];

		if (!tally->movers)
			*tally = (struct word_tally){ key, 0, -1 };
		if (tally->key == key)
			return tally;
	}
	return NULL;
}

static bool count_mover(struct thread *t, void *round)
{
	struct word_tally *tally = !is_in_table(t) && is_mover(t) ? tally_of(round, t) : NULL;

	if (tally)
		tally->movers++;
	return false;
}

static bool is_queued(struct round *round, struct thread *t)
{
	struct word_tally *tally = tally_of(round, t);

	if (!tally || !tally->movers)
		return false;
	uintptr_t word = tally->key & ~1UL;

	/* A requeue to the same word counts the kernel's waiters. */
	if (tally->queued < 0) {
		long counted = sys(SYS_futex, word,
				   FUTEX_REQUEUE | (tally->key & 1 ? 0 : FUTEX_PRIVATE_FLAG), 0,
				   INT32_MAX, word);

		tally->queued = MAX(counted, 0);
		round->queued += tally->queued < tally->movers ? tally->queued : 0;
	}
	return tally->queued >= tally->movers;
}

static bool check_off(struct thread *t, void *data)
{
	struct round *round = data;

	if (!(LOAD(&t->futex.moves, seq_cst) & MOVE_AWAITED))
		return false;
	if (is_in_table(t) || (is_mover(t) && !is_queued(round, t)))
		round->awaited++;
	else
		FETCH(and, &t->futex.moves, ~MOVE_AWAITED, relaxed);
	return false;
}

static struct round make_round(void)
{
	struct round round = { .size = 2UL * thread_count() + 1 };
	size_t bytes = round.size * sizeof(*round.words);

	if (!(round.words = memory_alloc(bytes)))
		round.size = 0;
	thread_search(count_mover, &round);
	thread_search(check_off, &round);
	memory_free(round.words, bytes);
	return round;
}

/* The waiters may need the caller's carrier. */
static void nap(void)
{
	const struct timespec span = time_to_timespec(NAP);
	const long args[6] = { (long)&span };
	struct thread *self = thread_self();

	if (self && self->run.in_fiber)
		wait_for_span(self, NAP);
	else /* where the monitor can take the carrier */
		thread_syscall_to_end(SYS_nanosleep, args);
}

static void await_moves(void)
{
	int64_t advanced_at = 0;

	for (long fewest = INT64_MAX;; nap()) {
		struct round round = make_round();
		bool may_stay_short = LOAD(&futex_waits_lack_kthreads, relaxed) ||
				      LOAD(&futex_kernel_has_requeued, relaxed);

		if (round.awaited - round.queued < fewest) {
			fewest = round.awaited - round.queued;
			advanced_at = clock_now();
		}
		if (!round.awaited ||
		    clock_now() - advanced_at > (may_stay_short ? SHORT_PATIENCE : PATIENCE))
			return;
	}
}

void outsider_arrives(void)
{
	FETCH(add, &futex_watch, FUTEX_OUTSIDER, seq_cst);
	/* One that leaves stops counting as settled first, so the waiters have not come back. */
	if (!LOAD(&outsiders.settled, seq_cst)) {
		thread_search(summon, NULL);
		await_moves();
	}
	FETCH(add, &outsiders.settled, 1, seq_cst);
}

void outsider_leaves(void)
{
	FETCH(sub, &outsiders.settled, 1, seq_cst);
	FETCH(sub, &futex_watch, FUTEX_OUTSIDER, seq_cst);
}

void outsider_stays(void)
{
	if (LOAD(&outsiders.stays, acquire))
		return;
	outsider_arrives();
	STORE(&outsiders.stays, true, release);
}

long futex_call_as_outsider(struct thread *self)
{
	outsider_arrives();
	long result = futex_wait_in_kernel(self, self->call, self->context.args);

	/* A program that does more than probe for the feature would look at every thread each time.
	 */
	if (result != -EINVAL && result != -ENOSYS)
		outsider_stays();
	outsider_leaves();
	return result;
}
