/* Workloads on plain pthreads, for comparing one implementation of threads with another.
 *
 *   cliffs list    prints the names
 *   cliffs NAME    prints NAME VALUE UNIT, where lower is better; exits 77 if it cannot run here
 *
 * Most workloads press on one corner. Those of locking.c and network.c are everyday ones, which
 * show what a change for the sake of a corner costs elsewhere.
 */
#include "bench.h"
#include <sys/resource.h>

static const struct workload *const tables[] = {
	fairness_workloads,    slow_file_workloads,
	slow_memory_workloads, ipc_workloads,
	file_workloads,	       light_load_workloads,
	process_workloads,     crowd_workloads,
	setting_workloads,     polling_workloads,
	locking_workloads,     network_workloads,
	turn_workloads,	       NULL,
};

static _Noreturn void run(const struct workload *w)
{
	struct rlimit files;
	OK(getrlimit(RLIMIT_NOFILE, &files));
	files.rlim_cur = files.rlim_max;
	OK(setrlimit(RLIMIT_NOFILE, &files));
	printf("%s %.3f %s\n", w->name, w->run(w->arg), w->unit);
	exit(0);
}

static void *nothing(void *arg)
{
	return arg;
}

int main(int argc, char **argv)
{
	const char *name = argc == 2 ? argv[1] : "";
	if (!strcmp(name, "--one-thread")) { /* the program that start_process times */
		join(start(nothing, 0));
		return 0;
	}
	bool listing = !strcmp(name, "list");
	for (int i = 0; tables[i]; i++) {
		for (const struct workload *w = tables[i]; w->name; w++) {
			if (listing)
				puts(w->name);
			if (!strcmp(name, w->name))
				run(w);
		}
	}
	if (!listing)
		fprintf(stderr, "usage: %s list | NAME\n", argv[0]);
	return listing ? 0 : 2;
}
