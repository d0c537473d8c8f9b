/* proc.h - what the kernel says about any process. */
#pragma once

#include "common/output.h"

struct kernel_thread {
	uint64_t cpu_ns, queued_ns, voluntary, involuntary;
};

/* A descriptor that becomes readable when the process ends. Dies if there is no such process. */
int process_open(pid_t pid);
/* False if the process ends before the monotonic clock reaches `deadline`. */
bool process_outlives(int handle, int64_t deadline);
bool process_is_alive(pid_t pid);
bool process_read(pid_t pid, uint64_t address, void *to, size_t size);
/* The first mapping of libweft.so, as "START-END" for /proc/PID/map_files; NULL if there is none.
 * Dies if the mappings may not be read. The caller frees both strings. */
char *process_find_runtime(pid_t pid, char **path);
/* The numbers in a folder such as /proc, as pid_t. */
GArray *list_ids(const char *folder);

/* A numbered field of /proc/PID/task/TID/stat from the fourth on, or -1. */
long kernel_thread_field(pid_t pid, pid_t tid, unsigned field);
bool kernel_thread_read(pid_t pid, pid_t tid, struct kernel_thread *into);
/* The NUMA node on which it last ran. */
int kernel_thread_node(pid_t pid, pid_t tid);
