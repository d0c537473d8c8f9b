/* shared_table.h - the kernel closes a descriptor table when its last thread leaves. The runtime's
 * kernel threads never leave the shared one, so the program's files in it are closed for it. */
#pragma once

#include "sched/thread.h"

/* On a kernel thread whose table has just become a copy, of which `table` is the record. Returns
 * the record that it had, to be released. */
struct lineage *shared_table_leave(struct lineage *table);
/* A thread has taken a table of its own. */
void shared_table_note_unshared(void);
/* A thread has ended, and thread_search() no longer finds it. */
void shared_table_note_exit(void);
/* Before a clone that lets another process use the caller's table. */
void shared_table_note_process(void);
bool shared_table_has_process(void);
