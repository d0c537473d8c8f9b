#include "io/pool.h"

#include "sched/carrier.h"
#include "sched/wait.h"

#define WORKER_LINGERS (2 * SECOND)

struct job {
	struct thread *thread;
	void (*function)(void); /* in place of a call */
	long number;
	const long *args;
	long result;
	_Atomic bool done;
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

static long make_call(struct kthread *self, const struct job *job)
{
	for (;;) {
		uint32_t signals_seen = LOAD(&self->signals_seen, relaxed);
		long result =
			arch_syscall_interruptible(job->number, job->args, &self->cancelled, true);
		bool cut = result == -ERESTARTNOINTR || result == -ERESTARTSYS ||
			   (result == -EINTR && LOAD(&self->signals_seen, relaxed) != signals_seen);

		if (!cut || LOAD(&self->cancelled, relaxed))
			return result;
	}
}

static void run(struct kthread *self, struct job *job)
{
	struct thread *t = job->thread;

	STORE(&self->current, t, relaxed);
	if (job->function)
		job->function();
	else
		job->result = make_call(self, job);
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

long pool_syscall(struct thread *self, long number, const long args[6])
{
	struct job job = { .thread = self, .number = number, .args = args };
	/* A promoted thread has a kernel thread to block, and its call may need that one's state.
	 */
	bool stays = carrier_is_private(carrier_self()) && !cancel_needs_pool(self);
	struct worker *worker = stays ? NULL : hire();

	if (!worker)
		return thread_syscall(self, number, args);
	count(COUNT_POOL_JOBS);
	STORE(&worker->job, &job, release);
	kthread_ring(&worker->kthread);
	wait_begin(self, WAIT_POOL, CLOCK_MONOTONIC, NEVER);
	while (!LOAD(&job.done, acquire)) {
		if (wait_park(self)) {
			STORE(&worker->kthread.cancelled, true, seq_cst);
			kthread_poke(&worker->kthread);
			wait_for_flag(self, WAIT_POOL, &job.done);
		}
	}
	dismiss(worker);
	return job.result;
}

void pool_run(struct thread *self, void (*function)(void))
{
	struct job job = { .thread = self, .function = function };
	struct worker *worker = carrier_is_private(carrier_self()) ? NULL : hire();

	if (!worker)
		return;
	STORE(&worker->job, &job, release);
	kthread_ring(&worker->kthread);
	wait_for_flag(self, WAIT_POOL, &job.done);
	dismiss(worker);
}
