/* fanotify.h - reads of a fanotify group, whose events bring descriptors and name threads.
 * The kernel notes only the kernel thread behind an event. So once the process has a group with
 * FAN_REPORT_TID, every thread is promoted for life, and reads put its id in place of that. */
#pragma once

#include "io/poll_safety.h"
#include "sched/thread.h"

/* Set for good once there is such a group. */
extern _Atomic bool events_name_threads;
/* For a new thread, after a full fence: either its creator sees the flag, or is seen itself. */
void fanotify_follow_new_thread(pid_t id);
/* Finds the groups that were open before activation. */
void fanotify_import(void);

/* Asks the kernel, once for each file. `d` is NULL in a table of the thread's own. */
bool fanotify_examine(struct thread *self, struct descriptor *d, int fd);
long fanotify_read(struct thread *self);

/* For a KIND_EVENT. */
static inline bool is_fanotify(struct thread *self, struct descriptor *d, int fd)
{
	return unlikely(LOAD(&d->poll_safety, relaxed) != SAFETY_SAFE) &&
	       fanotify_examine(self, d, fd);
}
