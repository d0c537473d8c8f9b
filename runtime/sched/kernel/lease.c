#include "sched/kernel/lease.h"

#include "sched/kernel/supply.h"
#include "sched/wait.h"

bool lease_begin(struct kthread *self, struct thread *t, enum counter reason)
{
	/* A first holder is wanted back, for its ring. */
	bool stays = !self->carrier && !self->supply.own_carrier;
	struct kthread *k = stays ? self : supply_take(KTHREAD_CARRIER);

	if (!k)
		return false;
	k->node = self->node;
	k->lease.reason = reason;
	k->lease.began_at = 0;
	k->lease.named = k->lease.tied = false;
	FETCH(add, &k->lease.activity, 1, relaxed);
	STORE(&k->lease.revoked, false, relaxed);
	STORE(&k->lease.thread, t, release);
	STORE(&t->place.leased, k, relaxed);
	FETCH(add, &lease_count, 1, seq_cst);
	count(reason);
	if (!stays)
		supply_assign(k, supply_run_threads, NULL);
	return true;
}

struct thread *lease_await(struct kthread *self)
{
	uint64_t began = clock_ticks();
	struct thread *t;

	/* Acquire pairs with the release in enqueue(). */
	while (!(t = EXCHANGE(&self->promotion.runnable, NULL, acquire))) {
		int64_t wake_at = self->promotion.wake_at;

		if (!(t = LOAD(&self->lease.thread, acquire)))
			return NULL;
		if (!wake_at || clock_now() < wake_at) {
			kthread_sleep(self, wake_at ? wake_at : NEVER);
			continue;
		}
		self->promotion.wake_at = 0;
		timer_wake_thread(&t->wait.timer);
	}
	if (!self->lease.named)
		kthread_set_name(t->name);
	self->lease.named = true;
	self->promotion.wake_at = 0; /* the thread looks at its deadline before it parks again */
	self->cpu_mark.ticks += clock_ticks() - began;
	return t;
}

void lease_revoke(struct kthread *k, struct thread *t)
{
	STORE(&k->lease.revoked, true, seq_cst);
	if (LOAD(&k->current, seq_cst) != t) {
		thread_wake(t);
	} else if (LOAD(&k->lease.may_cut, relaxed)) {
		thread_flag(t, ATTENTION_EVICT | ATTENTION_PREEMPT);
		kthread_kick(k);
	} else {
		thread_flag(t, ATTENTION_PREEMPT);
		kthread_kick_politely(k);
	}
}
