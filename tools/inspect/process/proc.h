/* proc.h - what the kernel says about any process. */
#pragma once

#include "common/output.h"
#include "process/reader.h"

#define PTRACE_RIGHT \
	"the right to ptrace it (CAP_SYS_PTRACE, or its own user if kernel.yama.ptrace_scope is 0)"

struct kernel_thread {
	uint64_t cpu_ns, queued_ns, voluntary, involuntary;
};

/* A descriptor that becomes readable when the process ends. Dies if there is no such process. */
int process_open(pid_t pid);
/* False if the process ends before the monotonic clock reaches `deadline`. */
bool process_outlives(int handle, int64_t deadline);
bool process_is_alive(pid_t pid);
/* The id that leads to its memory and files: its own, unless its main thread has left. */
pid_t process_task(pid_t pid);
/* The path of such a file in /proc. The caller frees it. */
char *process_path(pid_t pid, const char *file);
bool process_read(pid_t pid, uint64_t address, void *to, size_t size);
struct reader process_reader(pid_t pid);
/* The text of a file in /proc/PID, or NULL with errno set. The caller frees it. */
char *process_file(pid_t pid, const char *file);
char *process_maps(pid_t pid);
/* Empty if it has gone. */
void process_name(pid_t pid, char name[NAME_BYTES]);
/* Of all its threads, also those that have ended. 0 if it has gone. */
uint64_t process_cpu_ns(pid_t pid);
/* From a kernel thread's id as the process knows it to the one that this program sees. NULL if they
 * share a pid namespace. */
GHashTable *process_outer_ids(pid_t pid);
/* Whether a path is that of the runtime's library. */
bool is_runtime_file(const char *path);
/* The first mapping of libweft.so, as "START-END" for /proc/PID/map_files; NULL if there is none.
 * Dies if the mappings may not be read. The caller frees both strings. */
char *process_find_runtime(pid_t pid, char **path);
/* The numbers in a folder such as /proc, as pid_t. */
GArray *list_ids(const char *folder);

/* A numbered field of /proc/PID/task/TID/stat from the fourth on, or -1. */
long kernel_thread_field(pid_t pid, pid_t tid, unsigned field);
bool kernel_thread_read(pid_t pid, pid_t tid, struct kernel_thread *into);
/* From each id to its struct kernel_thread. */
GHashTable *kernel_threads_read(pid_t pid);
/* 0 if it has gone. */
uint64_t kernel_thread_cpu_ns(pid_t pid, pid_t tid);
unsigned kernel_thread_count(pid_t pid);
/* The NUMA node on which it last ran. */
int kernel_thread_node(pid_t pid, pid_t tid);
