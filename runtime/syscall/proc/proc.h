/* proc.h - the process's own part of /proc, as it would be on kernel threads.
 * A virtual thread's directory is really a kernel thread's, which stands in for it; the few files
 * that differ are rewritten as they are read. Descriptors remember their place in the tree. */
#pragma once

#include "io/fd/descriptor.h"
#include "sched/thread.h"

enum place_kind {
	PLACE_UNKNOWN,
	PLACE_ELSEWHERE,
	PLACE_ROOT,
	PLACE_DEV,
	PLACE_PROC,
	PLACE_PROCESS,	   /* /proc/self */
	PLACE_THREADS,	   /* /proc/self/task */
	PLACE_THREAD,	   /* /proc/self/task/ID */
	PLACE_DESCRIPTORS, /* fd and fdinfo */
	PLACE_LABELS,	   /* attr, and all below it */
	PLACE_NAME,	   /* the thread files: comm, stat, status and schedstat */
	PLACE_STAT,
	PLACE_PROCESS_STAT, /* the main thread's, but with the times of all */
	PLACE_STATUS,
	PLACE_SCHEDSTAT,
};

struct place {
	enum place_kind kind;
	pid_t id;	 /* of the thread that it is about, or 0 */
	pid_t shown_pid; /* the process's id in that mount, if /proc numbers it otherwise; or 0 */
};

/* A longer path is left to proc_retrace(). */
enum { SHORT_PATH_BYTES = 128 };

struct path {
	const char *for_kernel; /* the program's own, or `rewritten` */
	struct place place;
	bool is_thread_link; /* /proc/thread-self itself */
	struct place
		target; /* of a link to one of the process's descriptors or its working directory */
	bool is_doubtful; /* it may name a thread or a hidden fd in a way that its words do not show
			   */
	char rewritten[5 * SHORT_PATH_BYTES];
};

/* proc_path.c */
/* Returns 0, -ENOENT for what the program must not see, or -EBADF. */
long proc_resolve(struct thread *self, int directory, const char *name, struct path *path);
/* The program is making a symbolic link with this text. */
void proc_note_link(const char *text);
/* A thread's id as that place's mount has it. */
pid_t proc_shown_id(struct place place, pid_t id);
struct place proc_place_of(struct thread *self, int fd);
void proc_set_place(int fd, struct place place);
/* Finds the places of the files that were open before activation. */
void proc_import(void);
void proc_copy_place(int from, int to);
void proc_set_working_place(struct place place);
struct place proc_known_working_place(void);
/* The kernel's name for that place, in a buffer with ID_BYTES to spare, gets the thread's id in
 * place of its stand-in's. Returns the new length. */
size_t proc_correct_name(struct place place, char *name);
enum { ID_BYTES = 16 };

/* proc_links.c: like proc_resolve(), for a path that is doubtful or has led into a mount of /proc.
 * Returns -ENOENT, -ENOMEM, 0, or the length of another path for the kernel, which it has written
 * to the PATH_MAX bytes at `for_kernel`. */
long proc_retrace(struct thread *self, int directory, const char *name, unsigned how,
		  struct path *path, char *for_kernel);
enum { PATH_FOLLOWS = 1, PATH_IS_ROOTED = 2 };

/* The record of the table that a PLACE_DESCRIPTORS lists, only to compare. NULL for the shared one.
 */
const struct lineage *proc_table_of(struct place folder);

static inline uint64_t place_pack(struct place place)
{
	return (uint64_t)place.id << 32 | place.shown_pid << 8 | place.kind;
}

static inline struct place place_unpack(uint64_t packed)
{
	return (struct place){ (uint8_t)packed, (pid_t)(packed >> 32), (uint32_t)packed >> 8 };
}

static inline struct place descriptor_place(struct descriptor *d)
{
	return place_unpack(d ? LOAD(&d->place, relaxed) : 0);
}

/* proc_list.c: how many entries /proc/self/task has. */
unsigned proc_thread_count(void);

/* proc_files.c: any read or write on a KIND_THREAD_FILE. */
long thread_file_transfer(struct thread *self, struct descriptor *d);
