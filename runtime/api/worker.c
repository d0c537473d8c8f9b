#include "api/worker.h"

#include "api/choice.h"
#include "base/text.h"
#include "numa/topology.h"
#include "sched/home.h"
#include "sched/kernel/promote.h"
#include "syscall/call/private_call.h"

enum { MAX_QUEUES = 64, GENERATIONS = 16, MOST_STOLEN = 64, JOBS_PER_SHIFT = 256 };
#define TICKS_BETWEEN_TURNS (2 * HOUSEKEEPING_TICKS)

struct chain {
	struct job *first, *last;
	size_t length;
};

/* Idle workers, whose offers each take one pointer: a queue to scout for, or a job. */
struct bench {
	struct mutex lock;
	struct list offers;
};

struct queue {
	struct mutex lock;
	bool has_scout;
	_Atomic uint32_t occupied; /* a bit for each generation */
	bool gave_turn;		   /* at the last take */
	uint8_t turn;		   /* the generation that had the last one */
	_Atomic uint64_t next_turn_at;
	struct bench bench;
	struct chain generations[GENERATIONS];
} CACHE_ALIGNED;

static PER_ACTIVATION struct {
	struct queue queues[MAX_QUEUES];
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
	return MIN(topology.carrier_count, MAX_QUEUES);
}

/* Only a hint: the thread may have moved by the time that it uses the answer. */
static unsigned home_index(void)
{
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

static void *work(void *queue);

static int call_scout(struct queue *queue)
{
	for (unsigned i = 0, index = home_index(); i < queue_count(); i++) {
		if (bench_call(&workers.queues[index].bench, queue))
			return 0;
		index = index + 1 == queue_count() ? 0 : index + 1;
	}
	return program_start_thread(work, queue, DEFAULT_STACK_BYTES);
}

/* Unlocks the queue, and sees that it has a scout if it needs one. */
static void queue_unlock(struct queue *queue)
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

static void queue_add(struct queue *queue, struct chain jobs)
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

static struct chain cut_locked(struct queue *queue, unsigned generation, size_t count)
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
static unsigned pick_generation_locked(struct queue *queue, uint32_t occupied)
{
	ASSERT_MUTEX_HELD(&queue->lock);
	unsigned latest = 31 - __builtin_clz(occupied);
	uint32_t others = occupied & ~(1U << latest), next = others & ~1U << queue->turn;

	queue->gave_turn =
		others && !queue->gave_turn && clock_ticks() >= LOAD(&queue->next_turn_at, relaxed);
	if (likely(!queue->gave_turn))
		return latest;
	STORE(&queue->next_turn_at, clock_ticks() + TICKS_BETWEEN_TURNS, relaxed);
	queue->turn = __builtin_ctz(next ? next : others);
	queue->generations[queue->turn].first->has_turn = true;
	return queue->turn;
}

/* From another carrier's queue it takes half of the earliest generation: the largest subtrees. */
static struct job *queue_take(struct queue *queue, bool as_scout)
{
	struct queue *home = &workers.queues[home_index()];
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
		job = queue_take(&workers.queues[index], false);
		index = index + 1 == queue_count() ? 0 : index + 1;
	}
	return job;
}

static void run(struct job *job)
{
	next_generation = MIN(job->generation + 1, GENERATIONS - 1);
	if (likely(!job->has_turn)) {
		job->run(job);
		return;
	}
	uint64_t began = clock_ticks();

	job->has_turn = false;
	job->run(job);
	/* It has held no worker, so the next turn need not wait. */
	if (clock_ticks() - began < TICKS_BETWEEN_TURNS)
		STORE(&workers.queues[home_index()].next_turn_at, 0, relaxed);
}

/* Leaving the rest to the scout gives the carrier's other threads and its timers their turn. */
static bool is_relieved(unsigned jobs_done)
{
	if (likely(jobs_done % JOBS_PER_SHIFT))
		return false;
	struct queue *queue = &workers.queues[home_index()];

	mutex_lock(&queue->lock);
	bool has_scout = queue->has_scout;

	mutex_unlock(&queue->lock);
	return has_scout && LOAD(&workers.staffed, relaxed);
}

static void *leave(void)
{
	STORE(&workers.staffed, false, relaxed);
	return NULL;
}

/* A worker that a job has promoted leaves, so that the next job gets a virtual thread. */
static void *work(void *queue)
{
	struct thread *self = program_thread();
	bool born_promoted = LOAD(&self->place.own_kthread, relaxed);

	self->place.stays_virtual = true;
	for (;;) {
		struct job *job = queue ? queue_take(queue, true) : NULL;

		if (!job && !(job = find_job()) && !queue)
			break;
		for (unsigned done = 1; job; job = is_relieved(done++) ? NULL : find_job()) {
			run(job);
			if (unlikely(LOAD(&self->place.own_kthread, relaxed)) && !born_promoted)
				return leave();
		}
		queue = bench_sit(&workers.queues[home_index()].bench);
	}
	return leave();
}

int workers_prepare(void)
{
	if (likely(LOAD(&workers.staffed, relaxed)))
		return 0;
	int error = program_require_active();

	/* One scout too many does no harm. */
	if (!error && !(error = call_scout(&workers.queues[home_index()])))
		STORE(&workers.staffed, true, relaxed);
	return error;
}

void workers_submit(struct job *job)
{
	queue_add(&workers.queues[home_index()], (struct chain){ job, job, 1 });
}

struct appointment {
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

static void *work_alone(void *argument)
{
	struct appointment *appointment = argument;
	struct job_needs needs = appointment->needs;
	struct job *job = appointment->job;
	long error = needs.node ? private_call(call_settle, needs.node - WEFT_NODE(0), 0, 0) : 0;

	if (!error && needs.kernel_thread)
		error = private_call(call_promote, 0, 0, 0);
	choice_finish(&appointment->started, NULL, (int)error);
	while (job && !error) {
		run(job);
		/* A namespace or a priority that one job has set is not for the next. */
		job = is_reusable(needs) && !thread_has_own_state(program_thread()) ?
			      bench_sit(&workers.kernel_threads) :
			      NULL;
	}
	return NULL;
}

int workers_dedicate(struct job *job, struct job_needs needs)
{
	int error = program_require_active();

	if (error || (is_reusable(needs) && bench_call(&workers.kernel_threads, job)))
		return error;
	struct appointment appointment = { { .thread = program_thread() }, job, needs };

	error = program_start_thread(work_alone, &appointment,
				     MAX(needs.stack_size, DEFAULT_STACK_BYTES));
	return error ? error : choice_await(&appointment.started, WAIT_TASK | UNCANCELLABLE, NEVER);
}
