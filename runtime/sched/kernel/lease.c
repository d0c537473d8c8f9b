#include "sched/kernel/lease.h"

#include "numa/topology.h"
#include "sched/kernel/census.h"
#include "sched/kernel/policy.h"
#include "sched/kernel/supply.h"

/* The thread mostly arrives in a call that it began elsewhere, which a debugger is to see. */
static void run_leased(struct kthread *self)
{
	struct thread *t = self->supply.data;

	arch_call_beneath(&t->context, (void (*)(void *))supply_run_threads, self);
}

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
	STORE(&k->lease.cut, CUT_FORBIDDEN, relaxed);
	STORE(&k->lease.thread, t, release);
	STORE(&t->place.leased, k, relaxed);
	FETCH(add, &lease_count, 1, seq_cst);
	count(reason);
	if (stays)
		topology_unpin(0);
	else
		supply_assign(k, run_leased, t);
	census_note_holder();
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

static void forbid_cut(struct kthread *k, struct thread *self)
{
	if (likely(lease_forbid_cut(self)))
		return;
	for (unsigned attempts = 0; LOAD(&k->lease.cut, acquire) != CUT_MADE;)
		backoff(&attempts);
	sys(SYS_sched_yield); /* the kick is here by the end of any call */
	thread_unflag(self, ATTENTION_EVICT);
	STORE(&k->lease.cut, CUT_FORBIDDEN, relaxed);
}

long lease_wait_in_call(struct thread *self, long number, const long args[6])
{
	struct kthread *k = lease_of(self);

	count(COUNT_IO_WAITS);
	if (!k)
		return thread_syscall_once(self, number, args);
	if (LOAD(&k->lease.revoked, relaxed))
		return CALL_CUT;
	policy_note_own_wait(self);
	STORE(&k->lease.cut, CUT_ALLOWED, release);
	long result = thread_syscall_once(self, number, args);

	forbid_cut(k, self);
	return result;
}

void lease_revoke(struct kthread *k, struct thread *t)
{
	uint8_t cut = CUT_ALLOWED;

	STORE(&k->lease.revoked, true, seq_cst);
	if (LOAD(&k->current, seq_cst) != t) {
		thread_wake(t);
	} else if (CAS(&k->lease.cut, &cut, CUT_CLAIMED)) {
		/* The lease may be another thread's by now, which cannot leave until the cut is
		 * made. */
		thread_flag(LOAD(&k->lease.thread, acquire), ATTENTION_EVICT | ATTENTION_PREEMPT);
		kthread_kick(k);
		STORE(&k->lease.cut, CUT_MADE, release);
	} else {
		thread_flag(t, ATTENTION_PREEMPT);
		kthread_kick_politely(k);
	}
}
