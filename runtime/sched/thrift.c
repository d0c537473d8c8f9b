#include "sched/thrift.h"

#include "sched/idle.h"

struct node_load {
	int64_t at, busy; /* this and the next are sums over its carriers, at the last review */
	uint64_t squared_runs;
	int64_t usual_busy; /* in percent of one CPU */
	int64_t met_run;    /* the mean weighted by length: what a thread that arrives waits for */
};

static PER_ACTIVATION struct node_load loads[ARRAY_SIZE(nodes)] CACHE_ALIGNED;

static void measure_load(struct node *node, struct node_load *load, int64_t now)
{
	enum { WEIGHT = 4 };
	int64_t busy = 0;
	uint64_t squared_runs = 0;

	FOR_EACH_CARRIER(c, node) {
		int64_t since = LOAD(&c->idle.busy_since, relaxed);

		busy += LOAD(&c->idle.busy_before, relaxed) + (since ? now - since : 0);
		squared_runs += LOAD(&c->idle.squared_runs, relaxed);
	}
	const int64_t worked = MAX(busy - load->busy, 1);
	int64_t run = clock_ticks_to_ns((squared_runs - load->squared_runs) /
					clock_ticks_in(MIN(MAX(worked, 10 * MICROSECOND), SECOND)));

	*load = (struct node_load){
		now, busy, squared_runs,
		(100 * worked / (now - load->at) + (WEIGHT - 1) * load->usual_busy) / WEIGHT,
		(run + (WEIGHT - 1) * load->met_run) / WEIGHT
	};
}

/* One carrier is enough if it has time to spare, and if threads wait longer anyway than a turn in
 * its queue takes. It needs a fifth less time than two. */
void thrift_review(struct node *node, int64_t now)
{
	enum { MOST_BUSY_ALONE = 85, MOST_BUSY_TOGETHER = 100, FEWEST = 2, MOST = 32 };
	struct node_load *load = &loads[node->number];
	int most_busy =
		LOAD(&node->idle.thrifty_backlog, relaxed) ? MOST_BUSY_ALONE : MOST_BUSY_TOGETHER;

	measure_load(node, load, now);
	int64_t backlog = MIN(LONG_WAIT / MAX(load->met_run, 1), MOST);

	if (backlog < FEWEST || load->usual_busy >= most_busy ||
	    LOAD(&node->idle.usual_wait, relaxed) < LONG_WAIT)
		backlog = 0;
	if (options.chaos)
		backlog = LOAD(&node->idle.thrifty_backlog, relaxed) ? 0 : MOST;
	idle_set_thrift(node, node->is_guest ? 0 : backlog);
}
