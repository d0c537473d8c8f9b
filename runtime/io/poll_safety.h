/* poll_safety.h - which files the poller may ask on the program's behalf.
 * Asking uses the event up for some files (mountinfo, a cgroup's pressure, perf events), and may
 * block for others (FUSE, devices). So only kinds that are known to be safe are watched, and epoll
 * sets that hold nothing else. A wait for any other file is the program's own call, on the pool. */
#pragma once

#include "io/fd/descriptor.h"

enum poll_safety {
	SAFETY_UNKNOWN,
	SAFETY_SAFE,
	SAFETY_SET,	 /* an epoll set that is safe so far */
	SAFETY_NEEDLESS, /* its readiness never changes */
	SAFETY_UNSAFE,
};

/* Finds out, unless it is known. No lock is held. */
enum poll_safety poll_safety_examine(struct descriptor *d, int fd);
/* Goes by what is known. */
bool poll_is_safe(const struct descriptor *d);
/* For a file that the call `number` has just made. */
void poll_safety_note_created(int fd, long number);
/* Makes the program's EPOLL_CTL_ADD, so that the runtime's own set is not in its way. */
long poll_safety_add_item(const long args[6], uint32_t events);
