/* machine.h - the CPUs, caches, nodes and CPU quota that the process may use, as sysfs and the
 * cgroup files tell them. What cannot be read counts as one node without a quota. */
#pragma once

#include "base/mask.h"

enum { MAX_NODES = 64 };

struct machine_node {
	unsigned id; /* the kernel's */
	bool has_memory;
	uint8_t distance[MAX_NODES]; /* by place in `nodes` */
};

struct machine {
	struct cpu_mask allowed;
	unsigned quota;	     /* in CPUs, rounded up; 0 if there is none */
	unsigned start_node; /* where the process is running now */
	bool has_policy;     /* it has a memory policy, which weft leaves in force */
	unsigned node_count;
	struct machine_node nodes[MAX_NODES];
	uint8_t node_of[MAX_CPUS];   /* a place in `nodes` */
	uint16_t cache_of[MAX_CPUS]; /* equal for CPUs that share the last-level cache */
};

/* Fills a zeroed machine, but for `allowed`, from the /sys and /proc under `root`. */
void machine_read(struct machine *machine, const char *root);
/* Fills a zeroed machine for the calling thread. Returns the size of the kernel's masks. */
size_t machine_detect(struct machine *machine);
/* The quota afresh; or the earlier one if its files are out of reach, as in a sandbox. */
long machine_quota(const char *root, unsigned earlier);
/* The allowed CPUs of the node at this place. */
void machine_node_cpus(const struct machine *machine, unsigned node, struct cpu_mask *cpus);

/* What the machine's files say about limits on tasks and memory. */
struct machine_rules {
	unsigned pids_max;	  /* the tightest of the process's cgroups; 0 if there is none */
	uint64_t stock_processes; /* RLIMIT_NPROC as the kernel sets it */
	uint64_t most_mappings;	  /* 0 if it cannot be read */
	bool root_is_real;	  /* so it is above RLIMIT_NPROC */
	bool strict_overcommit;
};

struct thread_limit {
	unsigned most;	    /* the main thread included */
	const char *source; /* NULL if there is no limit */
};

void machine_read_rules(struct machine_rules *rules, const char *root);
/* That one rule afresh, or a negative errno. */
long machine_pids_max(const char *root);
/* The limit for the calling thread's user, given the --max-threads option. Opens no file. */
struct thread_limit machine_thread_limit(const struct machine_rules *rules, unsigned option);
