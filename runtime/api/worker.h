/* worker.h - runs jobs, which are tasks and steps of coroutines, on pooled threads.
 *
 * Each carrier has a queue of jobs. A queue that is not empty always has a scout: a worker that has
 * been made runnable for it. A scout that leaves jobs behind calls the next scout before it runs
 * its own. So jobs that never wait run back to back on one worker, and when one parks or is
 * preempted, the scheduler finds the scout and the pool grows by itself.
 *
 * The jobs of the latest generation go first, in the order in which they came. A tree of tasks is
 * thereby walked depth first, on few workers. The other generations take turns in between.
 *
 * While weft is dormant there is one queue, and the workers are kernel threads. */
#pragma once

#include "api/starter.h"

enum { MAX_QUEUES = 64, GENERATIONS = 16 };

/* The first three are tasks. */
enum job_kind { JOB_PLAIN, JOB_ASYNC, JOB_GROUPED, JOB_STEP };

struct job {
	struct job *next;
	uint8_t kind, generation;
	bool has_turn; /* it goes ahead of later generations */
	/* For the tools, about a coroutine: */
	bool is_named;
	_Atomic uint8_t activity;
};

struct chain {
	struct job *first, *last; /* the last one's `next` means nothing */
	size_t length;
};

/* Idle workers, whose offers each take one pointer: a queue to scout for, or a job. */
struct bench {
	struct mutex lock;
	struct list offers;
};

struct job_queue {
	struct mutex lock;
	bool has_scout;
	_Atomic uint32_t occupied; /* a bit for each generation */
	bool gave_turn;		   /* at the last take */
	uint8_t turn;		   /* the generation that had the last one */
	_Atomic uint64_t next_turn_at;
	struct bench bench;
	struct role scout;
	struct chain generations[GENERATIONS];
} CACHE_ALIGNED;

/* Only the tools look at them from outside. */
extern struct job_queue job_queues[MAX_QUEUES];

/* One more than that of the job which the calling thread runs. */
uint8_t workers_next_generation(void);
/* Call it before taking on new work: it fails if workers cannot be had. */
int workers_prepare(void);
void workers_submit(struct job *job);

/* What a job needs that a pooled virtual thread does not have. */
struct job_needs {
	size_t stack_size;
	int node; /* as in weft_options */
	bool kernel_thread;
};

/* Gives the job a worker at once. */
int workers_dedicate(struct job *job, struct job_needs needs);
