/* A fixed set of workers takes jobs from a channel until it is closed. */
#include <stdatomic.h>
#include <weft/weft.h>

#include "must.h"

enum { WORKERS = 4, JOBS = 100 };

static atomic_int total;

static int work(void *jobs)
{
	int job;

	while (weft_chan_recv(jobs, &job, WEFT_FOREVER) == 0)
		total += job;
	return 0;
}

int main(void)
{
	weft_group *workers;
	weft_chan *jobs;

	MUST(weft_chan_new(&jobs, sizeof(int), 0));
	MUST(weft_group_new(&workers, 0));
	for (int i = 0; i < WORKERS; i++)
		MUST(weft_group_spawn(workers, work, jobs, NULL));
	for (int job = 1; job <= JOBS; job++)
		MUST(weft_chan_send(jobs, &job, WEFT_FOREVER));
	weft_chan_close(jobs);
	MUST(weft_group_wait(workers, WEFT_FOREVER));
	printf("the jobs add up to %d\n", total);
	weft_group_free(workers);
	weft_chan_free(jobs);
	return 0;
}
