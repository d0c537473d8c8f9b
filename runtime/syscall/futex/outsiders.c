#include "syscall/futex/outsiders.h"

#include <linux/sched.h>

#include "arch/patch/patch.h"
#include "syscall/call/call.h"
#include "syscall/futex/futex.h"
#include "syscall/signal/signals.h"

#define FIRST_LOOK (250 * MICROSECOND)
#define MOVE_AFTER (4 * MILLISECOND)
/* A child that only starts a command is gone by then, and would leave the moved waits behind. */
#define BRIEF_STAY (7 * MILLISECOND)
#define RAREST_LOOK (500 * MILLISECOND)
#define MOVE_PATIENCE (200 * MILLISECOND)
/* Starting a watch wakes every waiter, which a series of short-lived children should do once. */
#define WATCH_LINGERS SECOND

/* Each outsider, and each wait in the kernel, adds this to futex_watch. */
enum { ONE_REASON = 2 * FUTEX_WATCH_ON };
enum { MOST_MOVED_IF_POSSIBLE = 32, MOST_MOVED_IF_LIKELY = 1024, NAMED_WORDS = 251 };

PER_ACTIVATION _Atomic uint64_t futex_watch CACHE_ALIGNED;

static PER_ACTIVATION struct {
	_Atomic unsigned present[OUTSIDER_LIKELY + 1];
	_Atomic bool stays[OUTSIDER_LIKELY + 1];
	_Atomic unsigned moved;
	_Atomic int64_t arrived_at, left_at; /* the first of those present, and the last to go */
	const uint32_t *_Atomic named[NAMED_WORDS]; /* their waiters move, whatever the bound */
} outsiders CACHE_ALIGNED;

static const uint32_t *_Atomic *name_of(const uint32_t *word)
{
	return &outsiders.named[(uintptr_t)word % NAMED_WORDS];
}

static bool moves_at_once(const uint32_t *word)
{
	return LOAD(&outsiders.moved, relaxed) < MOST_MOVED_IF_LIKELY ||
	       LOAD(name_of(word), seq_cst) == word;
}

static bool wake_if_waiting(struct thread *t, void *unused __attribute__((unused)))
{
	if (t->wait.reason == WAIT_FUTEX)
		thread_wake_in_turn(t);
	return false;
}

static bool is_on_its_way(struct thread *t)
{
	const uint32_t *word = LOAD(&t->futex.word, seq_cst);

	if (word)
		return t->futex.kind == FUTEX_KIND_PLAIN && moves_at_once(word);
	/* A requeue to the same word counts the kernel's waiters. */
	return LOAD(&t->futex.moves, seq_cst) &&
	       !sys(SYS_futex, ARG(t, 0),
		    FUTEX_REQUEUE | (futex_waits_shared(t) ? 0 : FUTEX_PRIVATE_FLAG), 0, 1,
		    ARG(t, 0));
}

static bool await_move(struct thread *t, void *deadline)
{
	const struct timespec nap = time_to_timespec(FIRST_LOOK);

	while (is_on_its_way(t)) {
		if (clock_now() >= *(int64_t *)deadline)
			return true;
		sys(SYS_nanosleep, &nap);
	}
	return false;
}

void outsider_arrives(enum outsider kind)
{
	if (!FETCH(add, &outsiders.present[kind], 1, seq_cst) && kind == OUTSIDER_POSSIBLE)
		STORE(&outsiders.arrived_at, clock_now(), relaxed);
	FETCH(add, &futex_watch, ONE_REASON, seq_cst);
	/* A waiter sets its reason, locks the table, and then looks at the watch. */
	if (!(FETCH(or, &futex_watch, FUTEX_WATCH_ON, seq_cst) & FUTEX_WATCH_ON) ||
	    kind == OUTSIDER_LIKELY)
		thread_search(wake_if_waiting, NULL);
	/* Its first wake is to find those who are asleep already. */
	if (kind == OUTSIDER_LIKELY)
		thread_search(await_move, &(int64_t){ clock_now() + MOVE_PATIENCE });
}

static bool is_waiting_on(struct thread *t, void *word)
{
	return LOAD(&t->futex.word, seq_cst) == word ||
	       (LOAD(&t->futex.moves, seq_cst) && POINTER_ARG(t, 0) == word);
}

static bool wake_if_waiting_on(struct thread *t, void *word)
{
	return is_waiting_on(t, word) && wake_if_waiting(t, NULL);
}

struct summons {
	uint32_t *word;
	int64_t deadline;
};

static bool await_if_summoned(struct thread *t, void *data)
{
	struct summons *summons = data;

	return is_waiting_on(t, summons->word) && await_move(t, &summons->deadline);
}

void outsider_names(uint32_t *word)
{
	/* A waiter locks the table, and then looks at the name. */
	if (LOAD(name_of(word), seq_cst) != word)
		STORE(name_of(word), word, seq_cst);
	struct futex_part *part = futex_lock(word);
	bool has_waiters = futex_next(part, word, NULL);

	futex_unlock(part);
	if (!has_waiters)
		return;
	thread_search(wake_if_waiting_on, word);
	thread_search(await_if_summoned, &(struct summons){ word, clock_now() + MOVE_PATIENCE });
}

void outsider_leaves(enum outsider kind)
{
	STORE(&outsiders.left_at, clock_now(), relaxed);
	FETCH(sub, &outsiders.present[kind], 1, seq_cst);
	FETCH(sub, &futex_watch, ONE_REASON, seq_cst);
}

void outsider_stays(enum outsider kind)
{
	if (LOAD(&outsiders.stays[kind], acquire))
		return;
	outsider_arrives(kind);
	STORE(&outsiders.stays[kind], true, release);
}

/* posix_spawn's child uses no futex. Only libc itself blocks its own two signals. */
static bool is_spawning(struct thread *parent)
{
	const sigbits libc_signals = SIGBIT(__SIGRTMIN) | SIGBIT(__SIGRTMIN + 1);

	return parent->call != SYS_vfork && (signal_mask(parent) & libc_signals) == libc_signals &&
	       patch_is_libc_wrapper(parent->context.ip);
}

void outsider_child_begins(struct thread *parent, uint64_t flags)
{
	if (!(flags & CLONE_VFORK))
		outsider_arrives(OUTSIDER_LIKELY);
	else if (!is_spawning(parent))
		outsider_arrives(OUTSIDER_POSSIBLE);
}

void outsider_child_ends(struct thread *parent, uint64_t flags)
{
	if (!(flags & CLONE_VFORK))
		outsider_leaves(OUTSIDER_LIKELY);
	else if (!is_spawning(parent))
		outsider_leaves(OUTSIDER_POSSIBLE);
}

static bool is_present(enum outsider kind)
{
	return LOAD(&outsiders.present[kind], seq_cst);
}

static bool release_if_changed(struct thread *t, void *unused __attribute__((unused)))
{
	uint32_t *word = LOAD(&t->futex.word, acquire);
	long value = word ? user_load32(word) : -EFAULT;

	if (value < 0)
		return false;
	wakes_defer();
	struct futex_part *part = futex_lock(word);

	if (LOAD(&t->futex.word, relaxed) == word && t->futex.kind == FUTEX_KIND_PLAIN &&
	    value != futex_expected(t))
		futex_release_waiter(part, &t->futex);
	futex_unlock(part);
	wakes_resume();
	return false;
}

bool futex_watch_goes_on(void)
{
	uint64_t watch = LOAD(&futex_watch, seq_cst);

	while (watch & FUTEX_WATCH_ON) {
		if (is_present(OUTSIDER_POSSIBLE) || is_present(OUTSIDER_LIKELY) ||
		    clock_now() - LOAD(&outsiders.left_at, relaxed) < WATCH_LINGERS)
			return true;
		if (CAS(&futex_watch, &watch, watch - FUTEX_WATCH_ON)) {
			/* A waiter that has had no turn since the watch began will never look. */
			thread_search(release_if_changed, NULL);
			break;
		}
	}
	return false;
}

long futex_wait_in_kernel(struct thread *self, long number, const long args[6])
{
	FETCH(add, &outsiders.moved, 1, relaxed);
	FETCH(add, &futex_watch, ONE_REASON, seq_cst);
	long result = pool_syscall(self, number, args);

	FETCH(sub, &futex_watch, ONE_REASON, seq_cst);
	FETCH(sub, &outsiders.moved, 1, relaxed);
	return result;
}

long futex_call_as_outsider(struct thread *self)
{
	outsider_arrives(OUTSIDER_POSSIBLE);
	long result = futex_wait_in_kernel(self, self->call, self->context.args);

	outsider_leaves(OUTSIDER_POSSIBLE);
	return result;
}

/* The process that wakes it may have sent a signal first. */
long futex_call_on_pool(struct thread *self)
{
	return signals_catch_up(call_on_pool(self));
}

static long move_to_kernel(struct thread *self)
{
	const int64_t deadline = self->wait.deadline;
	const struct timespec until = time_to_timespec(deadline);
	uint32_t *word = futex_withdraw(&self->futex);

	if (!word)
		return 0;
	const long args[6] = {
		(long)word,
		FUTEX_WAIT_BITSET | (futex_waits_shared(self) ? 0 : FUTEX_PRIVATE_FLAG) |
			(self->wait.clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0),
		futex_expected(self),
		deadline == NEVER ? 0 : (long)&until,
		0,
		self->futex.bitset,
	};
	long result;

	/* With no worker it waits on the carrier, which the monitor may want for another thread. */
	while ((result = futex_wait_in_kernel(self, SYS_futex, args)) == -ERESTARTNOINTR &&
	       !thread_interrupted(self) && !thread_cancelled(self))
		thread_suspend(self, STEP_YIELD);
	self->wait.deadline = deadline;
	if (result == -EINTR || result <= -ERESTARTSYS)
		return futex_interruption(self);
	return result == -ETIMEDOUT ? result : 0;
}

static bool should_move(struct thread *self, const uint32_t *word, int64_t patience)
{
	if (futex_waits_shared(self) && mapping_is_shared(word)) /* it was requeued there */
		return true;
	if (is_present(OUTSIDER_LIKELY))
		return moves_at_once(word);
	return is_present(OUTSIDER_POSSIBLE) && patience > MOVE_AFTER &&
	       LOAD(&outsiders.moved, relaxed) < MOST_MOVED_IF_POSSIBLE &&
	       clock_now() - LOAD(&outsiders.arrived_at, relaxed) > BRIEF_STAY;
}

/* A wake need not change the word. But any wait may end without one, and its caller looks again. */
static bool may_wake_unseen(struct thread *self)
{
	/* One with a relative timeout would begin anew, and never run out. */
	if (self->call == SYS_futex && (ARG(self, 1) & FUTEX_CMD_MASK) == FUTEX_WAIT &&
	    ARG(self, 3))
		return false;
	return is_present(OUTSIDER_POSSIBLE) ||
	       LOAD(&outsiders.present[OUTSIDER_LIKELY], relaxed) >
		       LOAD(&outsiders.stays[OUTSIDER_LIKELY], relaxed);
}

static int64_t next_look(struct thread *self, bool watching, int64_t patience)
{
	return watching ? time_add(clock_read(self->wait.clock), patience) : NEVER;
}

long futex_wait_watchfully(struct thread *self)
{
	const int64_t deadline = self->wait.deadline;
	/* While the watch only lingers, a brief wait is to need no look. */
	int64_t patience = is_present(OUTSIDER_POSSIBLE) ? FIRST_LOOK : MOVE_AFTER, look_at = NEVER;

	if (self->wait.goes_on)
		patience = RAREST_LOOK;
	self->wait.goes_on = false;
	for (uint32_t *word; (word = LOAD(&self->futex.word, acquire));) {
		if (should_move(self, word, patience)) {
			STORE(&self->futex.moves, true, seq_cst);
			long result = move_to_kernel(self);

			STORE(&self->futex.moves, false, relaxed);
			return result;
		}
		if (look_at == NEVER)
			look_at = next_look(self, futex_watch_goes_on(), patience);
		self->wait.deadline = MIN(deadline, look_at);
		long over = wait_park(self);

		self->wait.deadline = deadline;
		if (!over)
			continue;
		if (over != -ETIMEDOUT)
			return futex_end_wait(self, over);
		bool watching =
			futex_watch_goes_on(); /* first, so that the last look is late enough */

		if (user_load32(word) != futex_expected(self))
			return futex_end_wait(self, 0);
		if (deadline <= look_at)
			return futex_end_wait(self, over);
		self->wait.goes_on = patience == RAREST_LOOK && may_wake_unseen(self);
		if (self->wait.goes_on)
			return futex_end_wait(self, 0);
		patience = watching ? MIN(2 * patience, RAREST_LOOK) : FIRST_LOOK;
		look_at = next_look(self, watching, patience);
	}
	return 0;
}
