/* limits.h - the limits that somebody has set on the process's tasks and address space.
 *
 * The kernel cannot count virtual threads, so weft does. And where address space is limited, weft
 * keeps none that is idle: a growing stack needs it without making any call that could fail.
 * Limits can change from outside, so they are read again as the number of threads grows, a few
 * times a second while threads are made, and before anything is refused. */
#pragma once

#include "sched/thread.h"

void limits_import(void);
/* For a new thread, which thread_count() includes already. Seldom makes a syscall. */
bool limits_allow_thread(bool adds_to_count);
/* What pids.max and RLIMIT_NPROC allow, whatever --max-threads says. 0 where address space is
 * limited: each kernel thread takes some that the program may need. */
unsigned limits_most_tasks(void);
/* After a call that may have changed a limit or the user. */
void limits_review(void);
/* Before the program sets RLIMIT_NPROC, as a sandbox does to 0. Its threads must still be able to
 * change their state, so if that leaves no room, kernel threads are started and kept for them. */
void limits_precede_task_limit(uint64_t most);
/* After such a call, whatever came of it: lets them go if the limit leaves room. */
void limits_follow_task_limit(void);
/* Before mlockall, which counts and fills every mapping. */
void limits_note_locking(void);
bool limits_locks_memory(void);
/* After a refusal of memory: gives back all that is idle. */
void limits_reclaim(void);
/* True if the fault may be the main stack's failure to grow, and room has been made: the thread is
 * then to try again. */
bool limits_explain_fault(struct thread *self, const siginfo_t *fault);
