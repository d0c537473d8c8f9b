#include "io/pool.h"

#include "arch/vectors.h"
#include "sched/carrier.h"
#include "sched/wait.h"

#define WORKER_LINGERS (2 * SECOND)
#define FIRST_LOOK (250 * MICROSECOND)
#define LONGEST_LOOK (8 * SECOND)

struct job {
	struct thread *thread;
	void (*function)(void); /* in place of a call */
	struct pool_call *call;
	uint32_t keys; /* the thread's rights to protection keys */
	long result;
	_Atomic bool begun, done;
};

struct worker {
	struct kthread kthread;
	struct link link;
	struct job *_Atomic job;
	bool idle; /* under the pool's lock */
};

static PER_ACTIVATION struct {
	struct lock lock;
	struct list idle;
} pool CACHE_ALIGNED;

static long make_call(struct kthread *self, struct pool_call *call)
{
	for (;;) {
		uint32_t signals_seen = LOAD(&self->signals_seen, relaxed);
		long result = arch_syscall_interruptible(call->number, call->args, &self->cancelled,
							 true);

		call->cut = LOAD(&self->signals_seen, relaxed) != signals_seen;
		bool cut = result == -ERESTARTNOINTR || result == -ERESTARTSYS ||
			   (result == -EINTR && call->cut);

		if (!cut || LOAD(&self->cancelled, relaxed))
			return result;
	}
}

static void run(struct kthread *self, struct job *job)
{
	struct thread *t = job->thread;

	STORE(&self->current, t, relaxed);
	keys_write(job->keys);
	STORE(&job->begun, true, relaxed);
	if (job->function)
		job->function();
	else
		job->result = make_call(self, job->call);
	STORE(&self->current, NULL, relaxed);
	STORE(&job->done, true, release);
	thread_wake(t);
}

/* False if the worker has left the pool. */
static bool await_job(struct worker *self)
{
	int64_t deadline = clock_now() + WORKER_LINGERS;

	while (!LOAD(&self->job, acquire)) {
		kthread_sleep(&self->kthread, deadline);
		if (LOAD(&self->job, relaxed) || clock_now() < deadline)
			continue;
		lock(&pool.lock);
		bool leaves = self->idle;

		if (leaves)
			list_remove(&pool.idle, &self->link);
		self->idle = false;
		unlock(&pool.lock);
		if (leaves)
			return false;
		deadline = clock_now() + WORKER_LINGERS;
	}
	return true;
}

static void work(struct kthread *k)
{
	struct worker *self = (struct worker *)k;

	kthread_set_name("weft-pool");
	while (await_job(self))
		run(k, EXCHANGE(&self->job, NULL, relaxed));
}

static struct worker *hire(void)
{
	struct worker *worker = NULL;

	lock(&pool.lock);
	if (pool.idle.first) { /* the newest, so that the rest can time out */
		worker = LIST_ENTRY(pool.idle.first->previous, struct worker, link);
		list_remove(&pool.idle, &worker->link);
		worker->idle = false;
	}
	unlock(&pool.lock);
	if (worker)
		return worker;
	worker = (struct worker *)kthread_new(KTHREAD_POOL, sizeof(*worker));
	if (!worker || kthread_start(&worker->kthread, work))
		return NULL;
	count(COUNT_POOL_THREADS);
	return worker;
}

/* The caller does this, not the worker, so that a late cancellation cannot hit the next job. */
static void dismiss(struct worker *worker)
{
	STORE(&worker->kthread.cancelled, false, relaxed);
	lock(&pool.lock);
	list_append(&pool.idle, &worker->link);
	worker->idle = true;
	unlock(&pool.lock);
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

long pool_make_call(struct thread *self, struct pool_call *call)
{
	if (unlikely(call->number != self->call) && !sys_may(call->number, call->args))
		return -ENOSYS;
	struct job job = { .thread = self, .call = call, .keys = keys_read() };
	/* A promoted thread has a kernel thread to block, and its call may need that one's state.
	 */
	bool stays = carrier_is_private(carrier_self()) && !cancel_needs_pool(self);
	struct worker *worker = stays ? NULL : hire();

	if (!worker)
		return POOL_DECLINED;
	count(COUNT_POOL_JOBS);
	STORE(&worker->job, &job, release);
	kthread_ring(&worker->kthread);
	long over = call->to_end ? 0 : watch_job(self, &job);

	if (over) {
		STORE(&worker->kthread.cancelled, true, seq_cst);
		kthread_poke(&worker->kthread);
	}
	wait_for_flag(self, WAIT_POOL, &job.done);
	if (unlikely(thread_attention(self) & ATTENTION_FAULT)) /* a seccomp filter's trap */
		kthread_self()->fault = worker->kthread.fault;
	dismiss(worker);
	if (over)
		call->cut = over == -ETIMEDOUT;
	return job.result;
}

long pool_syscall(struct thread *self, long number, const long args[6])
{
	long result = pool_make_call(self, &(struct pool_call){ .number = number, .args = args });

	return result == POOL_DECLINED ? thread_syscall(self, number, args) : result;
}

void pool_run(struct thread *self, void (*function)(void))
{
	struct job job = { .thread = self, .function = function, .keys = keys_read() };
	struct worker *worker = carrier_is_private(carrier_self()) ? NULL : hire();

	if (!worker)
		return;
	STORE(&worker->job, &job, release);
	kthread_ring(&worker->kthread);
	wait_for_flag(self, WAIT_POOL, &job.done);
	dismiss(worker);
}
