#include "io/closing.h"

#include "base/clock.h"
#include "base/text.h"
#include "io/fd/readiness.h"
#include "io/poll_safety.h"
#include "io/poller.h"
#include "sched/cputime.h"
#include "sched/kernel/keeper.h"
#include "sched/wait.h"

#define NAP (100 * MICROSECOND)
/* Without /proc, a kernel thread that has had no CPU time for this long is taken to be asleep. */
#define STILL_SPAN (50 * MILLISECOND)

enum { YIELDS = 16 };

/* The program takes record locks on a kind of file that could have an orphan. */
static PER_ACTIVATION _Atomic bool orphans_forbidden;

struct closing {
	struct descriptor *d;
	int fd;
	bool made_orphan;
	/* A blocking waiter, as it was last seen. The pointers are only compared. */
	struct {
		const struct io_waiter *waiter;
		const struct thread *thread;
		uint32_t changes;
		bool is_in_kernel;
	} suspect;
};

/* The kernel thread that is making a call for the thread, or 0. */
static pid_t find_caller(const struct thread *t)
{
	for (struct kthread *k = kthread_first(); k; k = k->next)
		if (LOAD(&k->current, relaxed) == t &&
		    (k->role == KTHREAD_POOL || LOAD(&k->phase, relaxed) == PHASE_IN_KERNEL))
			return LOAD(&k->tid, relaxed);
	return 0;
}

static void note_state(const char *line, void *state)
{
	for (; *line; line++) /* the name may hold anything, so the last bracket counts */
		if (line[0] == ')' && line[1] == ' ')
			*(char *)state = line[2];
}

static long read_state(void *tid)
{
	char path[48], state = 0;

	text_format(path, sizeof(path), "/proc/self/task/%d/stat", *(pid_t *)tid);
	text_read_lines(path, note_state, &state);
	return state;
}

bool closing_finds_asleep(struct thread *self, const struct thread *t)
{
	pid_t tid = find_caller(t);

	if (!tid)
		return false;
	long state = keeper_run(read_state, &tid);

	if (state > 0)
		return (state == 'S' || state == 'D') && find_caller(t) == tid;
	int64_t used = cputime_of_tid(tid);

	wait_for_span(self, STILL_SPAN);
	return cputime_of_tid(tid) == used && find_caller(t) == tid;
}

/* Has it no use for the fd, until it next looks at its own record? */
static bool is_parked(const struct io_waiter *w)
{
	uint8_t state = LOAD(&w->state, relaxed);

	return state == WAITER_ARMED || (state == WAITER_BLOCKING && w->partner &&
					 LOAD(&w->partner->state, relaxed) == WAITER_ARMED);
}

static bool is_in_kernel(const struct closing *c, const struct io_waiter *w)
{
	return c->suspect.is_in_kernel && c->suspect.waiter == w &&
	       c->suspect.changes == w->changes;
}

/* Returns its fd, or -1. */
static int make_locked_orphan(struct closing *c)
{
	enum file_kind kind = LOAD(&c->d->kind, relaxed);

	if ((!kind_is_socket(kind) && kind != KIND_PIPE && kind != KIND_EVENT) ||
	    LOAD(&orphans_forbidden, seq_cst) || !poller_is_open())
		return -1;
	long copy = hidden_duplicate(c->fd, NULL, 0);

	if (copy < 0)
		return -1;
	struct descriptor *orphan = descriptor_peek((int)copy);

	lock_nested(&orphan->lock);
	STORE(&orphan->poll_safety,
	      kind == KIND_EVENT ? LOAD(&c->d->poll_safety, relaxed) : SAFETY_SAFE, relaxed);
	c->made_orphan = true;
	return (int)copy;
}

/* They sleep on, as in the kernel, where a close does not wake a poll. */
static void move_to_orphan_locked(struct closing *c)
{
	ASSERT_LOCKED(&c->d->lock);
	struct descriptor *orphan = NULL;
	int copy = -1;

	LIST_FOR_EACH(w, &c->d->waiters, struct io_waiter, link) {
		if (!w->awaited || w->in_own_poll || !(is_parked(w) || is_in_kernel(c, w)))
			continue;
		if (!orphan && (copy = make_locked_orphan(c)) < 0)
			return;
		orphan = descriptor_peek(copy);
		readiness_move_locked(w, orphan, copy);
	}
	if (!orphan)
		return;
	if (poller_watch_locked(orphan, copy, c->d->watched, c->d->poll_set))
		readiness_announce_locked(orphan, EVERY_EVENT);
	unlock(&orphan->lock);
}

/* True if no call needs the fd any more. */
static bool advance_locked(struct closing *c)
{
	ASSERT_LOCKED(&c->d->lock);
	const struct io_waiter *blocking = NULL;
	bool done = true;

	move_to_orphan_locked(c);
	LIST_FOR_EACH(w, &c->d->waiters, struct io_waiter, link) {
		if (!w->awaited)
			continue;
		/* Only the kernel will hold the file, so the call must stay there. */
		if (is_in_kernel(c, w) && lease_forbid_cut(w->thread)) {
			readiness_detach_locked(w);
			continue;
		}
		done = false;
		if (is_parked(w)) {
			STORE(&w->evicted, true, relaxed);
			thread_wake_in_turn(w->thread);
		} else if (LOAD(&w->state, relaxed) == WAITER_BLOCKING && !blocking) {
			blocking = w;
		}
	}
	c->suspect.waiter = blocking;
	c->suspect.thread = blocking ? blocking->thread : NULL;
	c->suspect.changes = blocking ? blocking->changes : 0;
	c->suspect.is_in_kernel = false;
	return done;
}

static void let_calls_go_on(struct thread *self, unsigned *rounds)
{
	if ((*rounds)++ < YIELDS)
		thread_suspend(self, STEP_YIELD);
	else
		wait_for_span(self, NAP);
}

/* A call that gets past the fence meanwhile is a single one, and may reach either file. */
static void await_calls_locked(struct thread *self, struct closing *c)
{
	ASSERT_LOCKED(&c->d->lock);
	LIST_FOR_EACH(w, &c->d->waiters, struct io_waiter, link)
		w->awaited = true;
	for (unsigned rounds = 0; !advance_locked(c); descriptor_lock(c->d)) {
		descriptor_unlock(c->d);
		if (c->suspect.thread && closing_finds_asleep(self, c->suspect.thread))
			c->suspect.is_in_kernel = true;
		else
			let_calls_go_on(self, &rounds);
	}
}

bool closing_prepare(struct thread *self, int fd)
{
	struct closing c = { .d = descriptor_peek(fd), .fd = fd };

	if (!c.d)
		return false;
	STORE(&c.d->fenced, true, seq_cst);
	for (unsigned rounds = 0; unlikely(LOAD(&c.d->attempts, seq_cst));)
		let_calls_go_on(self, &rounds);
	descriptor_lock(c.d);
	if (c.d->waiters.first && LOAD(&c.d->kind, relaxed) != KIND_HIDDEN)
		await_calls_locked(self, &c);
	if (LOAD(&c.d->kind, relaxed) != KIND_HIDDEN) {
		/* The kernel keeps a file in the set for as long as anybody has it open. */
		if (c.d->watched && (c.made_orphan || !descriptor_is_private(c.d)))
			poller_unwatch_locked(c.d, fd);
		descriptor_reset_locked(c.d);
	}
	descriptor_unlock(c.d);
	return c.made_orphan;
}

void closing_finish(int fd)
{
	struct descriptor *d = descriptor_peek(fd);

	if (d && LOAD(&d->fenced, relaxed)) /* release pairs with io_call_begin() */
		STORE(&d->fenced, false, release);
}

void closing_evict_orphan(struct thread *self, int fd)
{
	struct closing c = { .d = descriptor_peek(fd), .fd = fd };

	descriptor_lock(c.d);
	uint32_t generation = c.d->generation;

	/* One without waiters is about to get them. */
	if (descriptor_is_orphan(c.d) && c.d->waiters.first) {
		await_calls_locked(self, &c);
		if (c.d->generation == generation) /* else its last waiter has closed it */
			hidden_close_locked(c.d, fd);
	}
	descriptor_unlock(c.d);
}

void closing_precede_lock(struct thread *self, int fd)
{
	enum file_kind kind = descriptor_kind(descriptor_at(fd), fd);

	if (kind == KIND_FILE || kind == KIND_SYNCHRONOUS_FILE || kind == KIND_UNKNOWN)
		return;
	STORE(&orphans_forbidden, true, seq_cst);
	for (int at = hidden_find(0, INT32_MAX); at >= 0; at = hidden_find(at + 1, INT32_MAX))
		closing_evict_orphan(self, at);
}
