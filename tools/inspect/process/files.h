/* files.h - names the files that a thread's call waits on. */
#pragma once

#include "process/target.h"

struct awaited_file {
	int fd;	    /* -1 if the call names a path */
	char *name; /* a path, a socket's addresses, or the kernel's words; NULL if unknown */
};

struct file_names {
	pid_t pid;
	GHashTable *sockets; /* by inode, read at the first need */
	bool was_denied;
};

/* An array of struct awaited_file, or NULL if there are none. Descriptors are those of the kernel
 * thread `tid`. */
GArray *files_awaited(struct file_names *names, pid_t tid, const struct thread_view *thread);
