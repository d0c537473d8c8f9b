#include "io/pool.h"

#include "arch/vectors.h"
#include "sched/kernel/policy.h"
#include "sched/kernel/promote.h"
#include "sched/kernel/supply.h"
#include "sched/wait.h"

#define FIRST_LOOK (250 * MICROSECOND)
#define LONGEST_LOOK (8 * SECOND)

struct job {
	struct thread *thread;
	struct pool_call *call;
	uint32_t keys; /* the thread's rights to protection keys */
	long result;
	siginfo_t fault; /* a seccomp filter's trap */
	_Atomic bool begun, done;
	/* Set by the worker as it ends, or by the thread as it cancels. The first to do so gives
	 * the worker back: it must not idle while the thread queues, nor take a late cancellation
	 * along. */
	_Atomic bool claimed;
};

void (*pool_shield)(struct thread *caller, bool is_up);

static void shield(struct thread *caller, const struct pool_call *call, bool is_up)
{
	if (unlikely(call->is_fragile))
		pool_shield(caller, is_up);
}

static long make_call(struct kthread *self, struct pool_call *call)
{
	for (;;) {
		uint32_t signals_seen = LOAD(&self->signals_seen, relaxed);

		if (!kthread_enter_kernel(self, call->number, call->args,
					  call->number != thread_self()->call))
			return -ENOSYS;
		long result = arch_syscall_interruptible(call->number, call->args, &self->cancelled,
							 true);

		kthread_leave_kernel(self);
		call->cut = LOAD(&self->signals_seen, relaxed) != signals_seen;
		bool cut = result == -ERESTARTNOINTR || result == -ERESTARTSYS ||
			   (result == -EINTR && call->cut && !call->is_timed);

		if (!cut || LOAD(&self->cancelled, relaxed))
			return result;
		if (call->once)
			return -EINTR;
	}
}

static void run(struct kthread *self)
{
	struct job *job = self->supply.data;
	struct thread *t = job->thread;

	STORE(&self->current, t, relaxed);
	keys_write(job->keys);
	STORE(&job->begun, true, relaxed);
	shield(t, job->call, true);
	job->result = make_call(self, job->call);
	shield(t, job->call, false);
	STORE(&self->current, NULL, relaxed);
	if (unlikely(thread_attention(t) & ATTENTION_FAULT))
		job->fault = self->fault;
	bool cancelled = EXCHANGE(&job->claimed, true, relaxed);

	STORE(&job->done, true, release);
	thread_wake(t);
	if (!cancelled)
		supply_give(self);
}

static void cancel(struct thread *self, struct job *job, struct kthread *worker)
{
	STORE(&worker->cancelled, true, seq_cst);
	kthread_kick(worker);
	wait_for_flag(self, WAIT_POOL, &job->done);
	STORE(&worker->cancelled, false, relaxed);
	supply_give(worker);
}

/* Returns 0 when the job is done, -ETIMEDOUT if it stalls, or -EINTR. */
static long watch_job(struct thread *self, struct job *job)
{
	struct pool_call *call = job->call;
	int64_t span = FIRST_LOOK;

	wait_begin(self, WAIT_POOL, CLOCK_MONOTONIC, call->stalls ? clock_now() + span : NEVER);
	while (!LOAD(&job->done, acquire)) {
		long over = wait_park(self);

		if (!over)
			continue;
		if (over != -ETIMEDOUT || !call->stalls)
			return over;
		if (LOAD(&job->begun, relaxed)) {
			if (call->stalls(call))
				return over;
			span = MIN(2 * span, LONGEST_LOOK);
		}
		wait_begin(self, WAIT_POOL, CLOCK_MONOTONIC, clock_now() + span);
	}
	return 0;
}

OUT_OF_LINE long pool_make_call(struct thread *self, struct pool_call *call)
{
	if (unlikely(call->number != self->call) && !sys_may(call->number, call->args))
		return -ENOSYS;
	struct job job = { .thread = self, .call = call, .keys = keys_read() };
	/* A promoted or leased thread has a kernel thread to block, and its call may need that
	 * one's state. But only a call that waits on the pool can be cancelled. */
	bool stays = thread_waits_unaided(self) || (runs_promoted() && thread_has_own_state(self));
	uint64_t began = clock_ticks();
	struct kthread *worker = stays ? NULL : supply_take(self->place.home->class, KTHREAD_POOL);

	if (stays)
		policy_note_own_call(self);
	if (!worker)
		return POOL_DECLINED;
	count(COUNT_POOL_JOBS);
	supply_assign(worker, run, &job);
	long over = call->to_end ? 0 : watch_job(self, &job);

	if (over && !EXCHANGE(&job.claimed, true, relaxed))
		cancel(self, &job, worker);
	else
		wait_for_flag(self, WAIT_POOL, &job.done);
	if (unlikely(thread_attention(self) & ATTENTION_FAULT))
		kthread_self()->fault = job.fault;
	if (over)
		call->cut = over == -ETIMEDOUT;
	if (!call->stalls && !self->wait.has_context)
		policy_note_pool_call(self, began);
	return job.result;
}

long pool_attempt(struct thread *self, struct pool_call *call)
{
	call->is_timed = true;
	long result = call->stays ? POOL_DECLINED : pool_make_call(self, call);

	if (result != POOL_DECLINED)
		return result == -EINTR && call->cut ? CALL_CUT : result;
	shield(self, call, true);
	uint32_t signals_seen = LOAD(&kthread_self()->signals_seen, relaxed);

	result = thread_syscall_once(self, call->number, call->args);
	call->cut = LOAD(&kthread_self()->signals_seen, relaxed) != signals_seen;
	shield(self, call, false);
	if (unlikely(result == CALL_CUT) && thread_unflag(self, ATTENTION_EVICT))
		return -ERESTARTNOINTR; /* as thread_syscall() does */
	return result;
}

long pool_syscall(struct thread *self, long number, const long args[6])
{
	long result = pool_make_call(self, &(struct pool_call){ .number = number, .args = args });

	return result == POOL_DECLINED ? thread_syscall(self, number, args) : result;
}

long pool_syscall_fragile(struct thread *self, long number, const long args[6])
{
	struct pool_call call = { .number = number,
				  .args = args,
				  .stays = number == SYS_io_uring_enter, /* a ring knows its user */
				  .is_fragile = true };
	long result;

	while ((result = pool_attempt(self, &call)) == CALL_CUT)
		continue;
	return result;
}

long pool_syscall_once(struct thread *self, long number, const long args[6])
{
	struct pool_call call = { .number = number, .args = args, .once = true };
	long result = pool_make_call(self, &call);

	if (result == POOL_DECLINED)
		result = thread_syscall_once(self, number, args);
	if (result == CALL_CUT) /* the caller gives way */
		thread_unflag(self, ATTENTION_EVICT);
	return result == CALL_CUT ? -EINTR : result;
}
