/* own_table.h - places in /proc, for threads that have left the shared descriptor table. Nothing
 * else is known of their descriptors, and no close is noted: each use checks the inode instead. */
#pragma once

#include "syscall/proc/proc.h"

/* For the table that the caller is about to take, or to give a child. NULL if there is no memory.
 */
struct lineage *own_table_copy(void);
/* NULL unless the caller has a table of its own, and the fd has a place there. */
struct descriptor *own_table_find(int fd);
void own_table_set_place(int fd, struct place place);

/* The entry that has the fd's place, in whichever table the caller uses. */
static inline struct descriptor *entry_with_place(int fd)
{
	return descriptor_peek(fd) ?: own_table_find(fd);
}
