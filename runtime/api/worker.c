#include "api/worker.h"

#include "api/coro.h"
#include "api/host/traits.h"
#include "api/task.h"
#include "base/text.h"
#include "numa/topology.h"
#include "sched/home.h"
#include "sched/kernel/promote.h"
#include "syscall/call/private_call.h"

enum { MOST_STOLEN = 64, JOBS_PER_SHIFT = 256 };

PER_ACTIVATION_TABLE struct job_queue job_queues[MAX_QUEUES];

static PER_ACTIVATION struct {
	struct bench kernel_threads;
	_Atomic bool staffed
		CACHE_ALIGNED; /* no worker has left, or failed to start, since one came */
	_Atomic bool has_warned;
} workers;

static THREAD_LOCAL uint8_t next_generation;

uint8_t workers_next_generation(void)
{
	return next_generation;
}

static unsigned queue_count(void)
{
	return likely(arch_active) ? MIN(topology.carrier_count, MAX_QUEUES) : 1;
}

/* The CPU's counter is calibrated only when weft turns active. */
static uint64_t turn_clock(void)
{
	return likely(arch_active) ? clock_ticks() : (uint64_t)clock_now();
}

/* Many times what a new worker costs. */
static uint64_t turn_spacing(void)
{
	return likely(arch_active) ? 2 * HOUSEKEEPING_TICKS : 5 * MILLISECOND;
}

/* Only a hint: the thread may have moved by the time that it uses the answer. */
static unsigned home_index(void)
{
	if (unlikely(!arch_active))
		return 0;
	struct carrier *c = LOAD((struct carrier * _Atomic *)&kthread_self()->carrier, relaxed);
	unsigned index = c ? c->index : 0, count = MAX(queue_count(), 1);

	return likely(index < count) ? index : index % count;
}

/* The newest, so that the rest can time out. False if nobody is idle. */
static bool bench_call(struct bench *bench, void *call)
{
	struct offer *offer = NULL;

	mutex_lock(&bench->lock);
	if (bench->offers.first) {
		offer = CONTAINER_OF(bench->offers.first->previous, struct offer, link);
		offer_unlist(&bench->offers, offer);
		if (!choice_claim(offer->choice)) /* it is leaving, and so are those before it */
			offer = NULL;
	}
	mutex_unlock(&bench->lock);
	if (offer)
		*(void **)offer->value = call;
	offer_finish(offer, 0);
	return offer;
}

/* Returns NULL when it is time to leave. */
static void *bench_sit(struct bench *bench)
{
	static const char name[THREAD_NAME_BYTES] = "weft-worker";
	int64_t deadline = clock_now() + LINGER;
	void *call = NULL;

	program_set_name(name);
	mutex_lock(&bench->lock);
	offer_and_wait(&bench->lock, &bench->offers, &call, WAIT_IDLE_WORKER, deadline);
	return call;
}

static void work(struct role *role, bool is_makeshift);

static int call_scout(struct job_queue *queue)
{
	for (unsigned i = 0, index = home_index(); i < queue_count(); i++) {
		if (bench_call(&job_queues[index].bench, queue))
			return 0;
		index = index + 1 == queue_count() ? 0 : index + 1;
	}
	queue->scout.play = work;
	/* A coroutine may have been waiting since an earlier era. */
	return program_prepare() ?: starter_start(&queue->scout, DEFAULT_STACK_BYTES);
}

/* Unlocks the queue, and sees that it has a scout if it needs one. */
static void queue_unlock(struct job_queue *queue)
{
	bool calls = LOAD(&queue->occupied, relaxed) && !queue->has_scout;

	queue->has_scout |= calls;
	mutex_unlock(&queue->lock);
	int error = calls ? call_scout(queue) : 0;

	if (likely(!error))
		return;
	STORE(&workers.staffed, false, relaxed);
	if (!EXCHANGE(&workers.has_warned, true, relaxed))
		say("cannot start another worker (errno %d): tasks wait for a free one", -error);
	mutex_lock(&queue->lock);
	queue->has_scout = false;
	mutex_unlock(&queue->lock);
	/* A worker that sat down meanwhile has missed these jobs, but looks again before it leaves.
	 */
}

static void queue_add(struct job_queue *queue, struct chain jobs)
{
	unsigned generation = jobs.first->generation;
	struct chain *chain = &queue->generations[generation];

	mutex_lock(&queue->lock);
	*(chain->length ? &chain->last->next : &chain->first) = jobs.first;
	chain->last = jobs.last;
	chain->length += jobs.length;
	STORE(&queue->occupied, LOAD(&queue->occupied, relaxed) | 1U << generation, relaxed);
	queue_unlock(queue);
}

static struct chain cut_locked(struct job_queue *queue, unsigned generation, size_t count)
{
	ASSERT_MUTEX_HELD(&queue->lock);
	struct chain *chain = &queue->generations[generation];
	struct chain cut = { chain->first, chain->first, count };

	while (--count)
		cut.last = cut.last->next;
	chain->first = cut.last->next;
	chain->length -= cut.length;
	if (!chain->length)
		STORE(&queue->occupied, LOAD(&queue->occupied, relaxed) & ~(1U << generation),
		      relaxed);
	return cut;
}

/* Turns are spaced in time, since each may leave one more worker parked over a subtree. */
static unsigned pick_generation_locked(struct job_queue *queue, uint32_t occupied)
{
	ASSERT_MUTEX_HELD(&queue->lock);
	unsigned latest = 31 - __builtin_clz(occupied);
	uint32_t others = occupied & ~(1U << latest), next = others & ~1U << queue->turn;

	queue->gave_turn =
		others && !queue->gave_turn && turn_clock() >= LOAD(&queue->next_turn_at, relaxed);
	if (likely(!queue->gave_turn))
		return latest;
	STORE(&queue->next_turn_at, turn_clock() + turn_spacing(), relaxed);
	queue->turn = __builtin_ctz(next ? next : others);
	queue->generations[queue->turn].first->has_turn = true;
	return queue->turn;
}

/* From another carrier's queue it takes half of the earliest generation: the largest subtrees. */
static struct job *queue_take(struct job_queue *queue, bool as_scout)
{
	struct job_queue *home = &job_queues[home_index()];
	struct chain jobs = { 0 };

	if (!as_scout && !LOAD(&queue->occupied, relaxed))
		return NULL;
	mutex_lock(&queue->lock);
	uint32_t occupied = LOAD(&queue->occupied, relaxed);

	queue->has_scout &= !as_scout;
	if (occupied && queue == home) {
		jobs = cut_locked(queue, pick_generation_locked(queue, occupied), 1);
	} else if (occupied) {
		unsigned earliest = __builtin_ctz(occupied);
		size_t half = (queue->generations[earliest].length + 1) / 2;

		jobs = cut_locked(queue, earliest, MIN(half, MOST_STOLEN));
	}
	queue_unlock(queue);
	if (jobs.length > 1)
		queue_add(home, (struct chain){ jobs.first->next, jobs.last, jobs.length - 1 });
	return jobs.first;
}

static struct job *find_job(void)
{
	struct job *job = NULL;

	for (unsigned i = 0, index = home_index(); !job && i < queue_count(); i++) {
		job = queue_take(&job_queues[index], false);
		index = index + 1 == queue_count() ? 0 : index + 1;
	}
	return job;
}

static void run(struct job *job)
{
	void (*body)(struct job *) = job->kind == JOB_STEP ? coro_run : task_run;

	next_generation = MIN(job->generation + 1, GENERATIONS - 1);
	if (likely(!job->has_turn)) {
		body(job);
		return;
	}
	uint64_t began = turn_clock();

	job->has_turn = false;
	body(job);
	/* It has held no worker, so the next turn need not wait. */
	if (turn_clock() - began < turn_spacing())
		STORE(&job_queues[home_index()].next_turn_at, 0, relaxed);
}

/* Leaving the rest to the scout gives the carrier's other threads and its timers their turn. */
static bool is_relieved(unsigned jobs_done)
{
	if (likely(jobs_done % JOBS_PER_SHIFT))
		return false;
	struct job_queue *queue = &job_queues[home_index()];

	mutex_lock(&queue->lock);
	bool has_scout = queue->has_scout;

	mutex_unlock(&queue->lock);
	return has_scout && LOAD(&workers.staffed, relaxed);
}

/* How a worker tells that a job has changed its kernel state, which is not for the next job. */
struct birth {
	struct thread *self; /* NULL unless it is virtual: then the kernel must be asked */
	unsigned class;
	uint64_t digest;
};

/* Acquire pairs with the end of a promotion, which has given the thread its class before. */
static bool is_promoted(struct thread *self)
{
	return LOAD(&self->place.own_kthread, acquire);
}

static struct birth note_birth(void)
{
	struct thread *self = arch_active ? program_thread() : NULL;

	if (self && !is_promoted(self))
		return (struct birth){ self, self->place.home->class, 0 };
	return (struct birth){ .digest = traits_digest() };
}

/* A virtual worker that a job has promoted counts, so that the next job gets a virtual thread. And
 * ThreadSanitizer would see no race between two tasks of one thread. */
static bool is_spent(struct birth *birth)
{
	if (likely(birth->self))
		return is_promoted(birth->self) || birth->self->place.home->class != birth->class;
	if (checks_races() || traits_digest() != birth->digest)
		return true;
	if (arch_active && !is_promoted(program_thread())) /* it has joined a class */
		*birth = note_birth();
	return false;
}

/* False if the worker must leave. */
static bool do_job(struct job *job, struct birth *birth, bool is_makeshift)
{
	/* A coroutine has no thread to change, and asking would take far longer than its step. */
	bool is_trusted = job->kind == JOB_STEP && !birth->self;

	/* The queue's lock has made the change visible, if the job's spawner has seen it. */
	if (unlikely(is_makeshift) && !LOAD(&starter_is_makeshift, relaxed)) {
		workers_submit(job);
		return false;
	}
	run(job);
	return is_trusted || !is_spent(birth);
}

static void serve_queues(struct job_queue *queue, struct birth *birth, bool is_makeshift)
{
	for (;;) {
		struct job *job = queue ? queue_take(queue, true) : NULL;

		if (!job && !(job = find_job()) && !queue)
			return;
		for (unsigned done = 1; job; job = is_relieved(done++) ? NULL : find_job())
			if (unlikely(!do_job(job, birth, is_makeshift)))
				return;
		queue = bench_sit(&job_queues[home_index()].bench);
	}
}

static void work(struct role *role, bool is_makeshift)
{
	struct birth birth = note_birth();

	if (arch_active)
		program_thread()->place.stays_virtual = true;
	serve_queues(CONTAINER_OF(role, struct job_queue, scout), &birth, is_makeshift);
	STORE(&workers.staffed, false, relaxed);
}

static int staff(void)
{
	int error = program_prepare();

	/* One scout too many does no harm. */
	if (!error && !(error = call_scout(&job_queues[home_index()])))
		STORE(&workers.staffed, true, relaxed);
	return error;
}

int workers_prepare(void)
{
	int error = likely(LOAD(&workers.staffed, relaxed)) ? 0 : staff();

	if (unlikely(LOAD(&starter_is_makeshift, relaxed)))
		starter_review();
	return error;
}

void workers_submit(struct job *job)
{
	queue_add(&job_queues[home_index()], (struct chain){ job, job, 1 });
}

struct appointment {
	struct role role;
	struct choice started;
	struct job *job;
	struct job_needs needs;
};

static long promote(struct thread *self)
{
	return thread_promote(self, COUNT_PROMOTED_BLOCKING);
}

static long call_promote(struct thread *self)
{
	return thread_call_blocking(self, promote);
}

static long call_settle(struct thread *self)
{
	int node = topology_find_node(self->context.args[1]);

	self->context.result = 0;
	return node >= 0 ? thread_settle_on_node(self, nodes[node]) : -EINVAL;
}

static bool is_reusable(struct job_needs needs)
{
	return needs.kernel_thread && !needs.node && needs.stack_size <= DEFAULT_STACK_BYTES;
}

static int meet(struct job_needs needs)
{
	int node = needs.node - WEFT_NODE(0);

	if (!arch_active)
		return needs.node ? traits_move_to_node(node) : 0;
	long error = needs.node ? private_call(call_settle, node, 0, 0) : 0;

	return (int)(!error && needs.kernel_thread ? private_call(call_promote, 0, 0, 0) : error);
}

static void work_alone(struct role *role, bool is_makeshift)
{
	struct appointment *appointment = CONTAINER_OF(role, struct appointment, role);
	bool stays = is_reusable(appointment->needs) && !is_makeshift;
	struct job *job = appointment->job;
	int error = meet(appointment->needs);

	choice_finish(&appointment->started, NULL, error);
	struct birth birth = arch_active ? (struct birth){ 0 } : note_birth();

	while (job && !error) {
		run(job);
		stays = stays && !(arch_active ? program_has_own_state() : is_spent(&birth));
		job = stays ? bench_sit(&workers.kernel_threads) : NULL;
	}
}

int workers_dedicate(struct job *job, struct job_needs needs)
{
	int error = program_prepare();

	if (error || (is_reusable(needs) && bench_call(&workers.kernel_threads, job)))
		return error;
	struct appointment appointment = {
		{ work_alone }, { .thread = choice_thread() }, job, needs
	};

	error = starter_start(&appointment.role, MAX(needs.stack_size, DEFAULT_STACK_BYTES));
	return error ? error : choice_await(&appointment.started, WAIT_TASK | UNCANCELLABLE, NEVER);
}
