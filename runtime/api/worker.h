/* worker.h - runs jobs, which are tasks and steps of coroutines, on pooled virtual threads.
 *
 * Each carrier has a queue of jobs. A queue that is not empty always has a scout: a worker that has
 * been made runnable for it. A scout that leaves jobs behind calls the next scout before it runs
 * its own. So jobs that never wait run back to back on one worker, and when one parks or is
 * preempted, the scheduler finds the scout and the pool grows by itself.
 *
 * The jobs of the latest generation go first, in the order in which they came. A tree of tasks is
 * thereby walked depth first, on few workers. The other generations take turns in between. */
#pragma once

#include "api/program.h"

struct job {
	struct job *next;
	void (*run)(struct job *job);
	uint8_t generation;
	bool has_turn; /* it goes ahead of later generations */
};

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
