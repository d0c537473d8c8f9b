/* lending.c - a real-time thread that waits for a private priority-inheriting lock lends its
 * priority. The kernel cannot look up the owner in the lock's word. So the waiter locks a word of
 * its own, in which it names the kernel thread that the owner needs, and the owner unlocks that
 * too. */
#include <sched.h>

#include "sched/carrier.h"
#include "sched/cputime.h"
#include "sched/kernel/policy.h"
#include "syscall/call/call.h"
#include "syscall/futex/futex.h"

/* The owner may go elsewhere without unlocking anything. A virtual one mostly does. */
#define SPAN_FOR_OWN_KTHREAD (20 * MILLISECOND)
#define SPAN_FOR_CARRIER MILLISECOND

enum { POLICY_DEADLINE = 6 };

static PER_ACTIVATION _Atomic unsigned lenders;

bool lending_is_due(struct thread *self)
{
	const struct promotion *p = promotion_of(self);

	return p && LOAD(&p->has_priority, relaxed) &&
	       (p->priority > 0 ||
		(sys(SYS_sched_getscheduler, 0) & ~SCHED_RESET_ON_FORK) == POLICY_DEADLINE);
}

void lending_release(void)
{
	/* With the fence in lend(): either this sees the lender, or that sees the locks' change. */
	atomic_thread_fence(memory_order_seq_cst);
	if (likely(!LOAD(&lenders, relaxed)))
		return;
	pid_t own = LOAD(&kthread_self()->tid, relaxed);

	for (struct kthread *k = kthread_first(); k; k = k->next)
		if ((pid_t)(LOAD(&k->promotion.lends_to, relaxed) & FUTEX_TID_MASK) == own)
			sys(SYS_futex, &k->promotion.lends_to, FUTEX_UNLOCK_PI_PRIVATE);
}

static int64_t time_left(struct thread *self, int64_t most)
{
	int64_t left = self->wait.deadline - clock_read(self->wait.clock);

	return MIN(left, most);
}

static void nap(struct thread *self)
{
	const int64_t deadline = self->wait.deadline;

	self->wait.deadline = clock_read(self->wait.clock) + time_left(self, SPAN_FOR_CARRIER);
	wait_park(self);
	self->wait.deadline = deadline;
}

static void lend(struct thread *self, struct thread *owner, struct kthread *to, int64_t span)
{
	_Atomic uint32_t *word = &kthread_self()->promotion.lends_to;
	struct timespec until =
		time_to_timespec(clock_read(CLOCK_REALTIME) + time_left(self, span));
	const long args[6] = { (long)word, FUTEX_LOCK_PI_PRIVATE, 0, (long)&until };
	long result = 0;

	STORE(word, LOAD(&to->tid, relaxed), relaxed);
	atomic_thread_fence(memory_order_seq_cst);
	if (futex_last_owner(self) == owner)
		result = sys_may(SYS_futex, args) ? thread_syscall_once(self, SYS_futex, args) :
						    -ENOSYS;
	STORE(word, 0, relaxed);
	if (result && result != -ETIMEDOUT && result != CALL_CUT)
		nap(self);
}

static bool serves(struct kthread *k, const struct thread *t)
{
	return k->class == t->place.home->class && kthread_holds_carrier(k);
}

/* NULL if the holders change meanwhile. */
static struct kthread *holder_for(const struct thread *t, unsigned turn)
{
	unsigned holders = 0;

	for (struct kthread *k = kthread_first(); k; k = k->next)
		holders += serves(k, t);
	turn %= MAX(holders, 1);
	for (struct kthread *k = kthread_first(); k; k = k->next)
		if (serves(k, t) && !turn--)
			return k;
	return NULL;
}

/* Any carrier may be the one that has to pick the owner. One that gets CPU time needs no help, and
 * would run other threads at the lender's priority. */
static void lend_to_carrier(struct thread *self, struct thread *owner, unsigned turn)
{
	struct kthread *holder = holder_for(owner, turn);
	int64_t used = holder ? cputime_of(holder) : 0;

	nap(self);
	if (holder && cputime_of(holder) == used)
		lend(self, owner, holder, SPAN_FOR_CARRIER);
}

static void take_turn(struct thread *self, unsigned turn)
{
	struct thread *owner = futex_last_owner(self);
	struct kthread *own = LOAD(&owner->place.own_kthread, acquire) ?: lease_of(owner);
	struct kthread *running = thread_running_on(owner);

	if (self->futex.kind == FUTEX_KIND_TO_REQUEUE)
		wait_park(self);
	else if (owner == self) /* the lock is changing hands */
		nap(self);
	else if (running && running != own)
		lend(self, owner, running, SPAN_FOR_CARRIER);
	else if (own)
		lend(self, owner, own, SPAN_FOR_OWN_KTHREAD);
	else
		lend_to_carrier(self, owner, turn);
}

long lending_wait(struct thread *self)
{
	long over = 0;

	policy_note_lending();
	FETCH(add, &lenders, 1, relaxed);
	/* Acquire pairs with the release in futex_release_waiter(). */
	for (unsigned turn = 0; LOAD(&self->futex.word, acquire) && !(over = wait_check(self));)
		take_turn(self, turn++);
	FETCH(sub, &lenders, 1, relaxed);
	return over ? futex_end_wait(self, over) : 0;
}
